#include "init/commands/job.h"

#include "base/alloc.h"
#include "base/lock.h"
#include "init/commands/pump.h"
#include "init/commands/streams.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/queue.h>

enum { REMEMBERED_JOBS = 16, KILL_WAIT_MS = 2000 };

/* Jobs that ended unheard are remembered apart, so that many quick ones cannot crowd them out. */
typedef enum { JOB_RUNNING, JOB_KILLED, JOB_ENDED, JOB_ENDED_UNHEARD } job_state;

struct job {
    job_table *table;
    child *leader;
    pump *pump;
    json_t *info; /* its ProcessInfo */
    bool has_terminal;
    pthread_mutex_t writing; /* keeps each write to the input whole */

    /* Guarded by the table's mutex. */
    TAILQ_ENTRY(job) link;
    size_t references;
    job_state state;
    int input;
};

struct job_table {
    child_table *children;
    pthread_mutex_t mutex;
    TAILQ_HEAD(, job) jobs; /* the latest to start or end comes first */
};

job_table *job_table_new(child_table *children)
{
    job_table *table = xalloc(sizeof *table);
    *table = (job_table){children, PTHREAD_MUTEX_INITIALIZER, TAILQ_HEAD_INITIALIZER(table->jobs)};
    return table;
}

json_t *job_table_describe(job_table *table)
{
    HOLD(&table->mutex);
    json_t *list = json_array();
    job *j;
    TAILQ_FOREACH (j, &table->jobs, link) {
        if (j->state == JOB_RUNNING)
            json_array_insert(list, 0, j->info);
    }
    return list;
}

/* With the table's mutex held. */
static void drop_reference(job *j)
{
    if (--j->references > 0)
        return;
    pump_free(j->pump);
    child_release(&j->leader);
    json_decref(j->info);
    free(j);
}

void job_release(job **j)
{
    if (!*j)
        return;
    HOLD(&(*j)->table->mutex);
    drop_reference(TAKE(*j));
}

static void forget_oldest(job_table *table, job_state state)
{
    size_t count = 0;
    job *j;
    TAILQ_FOREACH (j, &table->jobs, link) {
        if (j->state == state && ++count > REMEMBERED_JOBS) {
            TAILQ_REMOVE(&table->jobs, j, link);
            drop_reference(j);
            return;
        }
    }
}

static void on_end(void *data, bool unheard)
{
    job *j = data;
    HOLD(&j->table->mutex);
    j->state = unheard ? JOB_ENDED_UNHEARD : JOB_ENDED;
    fd_close(&j->input);
    TAILQ_REMOVE(&j->table->jobs, j, link);
    TAILQ_INSERT_HEAD(&j->table->jobs, j, link);
    forget_oldest(j->table, j->state);
}

static child *launch(job_table *table, const job_spec *spec, command_streams *streams, error *err)
{
    bool opened = spec->terminal
                      ? command_streams_open_terminal(streams, spec->user, spec->terminal, err)
                      : command_streams_open_pipes(streams, spec->user, spec->takes_input, err);
    child_spec leader = {spec->user, spec->launch, &streams->theirs, spec->terminal != NULL};
    return opened ? child_start(table->children, &leader, err) : NULL;
}

job *job_start(job_table *table, const job_spec *spec, error *err)
{
    AUTO_FD int wake_fd = eventfd(0, EFD_CLOEXEC);
    if (wake_fd < 0) {
        error_errno(err, errno, "start a command");
        return NULL;
    }
    AUTO(command_streams_close) command_streams streams = COMMAND_STREAMS_NONE;
    child *leader = launch(table, spec, &streams, err);
    if (!leader)
        return NULL;

    job *j = xalloc(sizeof *j);
    *j = (job){.table = table,
               .leader = leader,
               .info = json_pack("{s:i,s:O,s:s*}", "pid", child_pid(leader), "config", spec->config,
                                 "tag", spec->tag),
               .has_terminal = spec->terminal != NULL,
               .writing = PTHREAD_MUTEX_INITIALIZER,
               .references = 2, /* the table's and the caller's */
               .input = TAKE_FD(streams.input)};
    pump_spec output = {.leader = leader,
                        .outputs = {TAKE_FD(streams.outputs[0]), TAKE_FD(streams.outputs[1])},
                        .is_terminal = j->has_terminal,
                        .deadline_ms = spec->deadline_ms,
                        .on_end = on_end,
                        .data = j};
    j->pump = pump_new(&output, TAKE_FD(wake_fd));
    HOLD(&table->mutex);
    TAILQ_INSERT_HEAD(&table->jobs, j, link);
    return j;
}

static bool is_selected(const job *j, const job_selector *selector)
{
    if (selector->pid != 0)
        return child_pid(j->leader) == selector->pid;
    const char *tag = json_get_string(j->info, "tag");
    return tag && strcmp(tag, selector->tag) == 0;
}

job *job_find(job_table *table, const job_selector *selector, error *err)
{
    HOLD(&table->mutex);
    job *j, *found = NULL;
    TAILQ_FOREACH (j, &table->jobs, link) {
        if (!is_selected(j, selector))
            continue;
        if (j->state == JOB_RUNNING ? !found || found->state != JOB_RUNNING
                                    : !found && selector->may_have_ended)
            found = j;
    }
    if (found)
        found->references++;
    else if (selector->pid != 0)
        error_set(err, ERR_NOT_FOUND, "process with pid %d not found", selector->pid);
    else
        error_set(err, ERR_NOT_FOUND, "process with tag %s not found", selector->tag);
    return found;
}

void job_follow(job *j, audience_ticket ticket)
{
    pump_follow(j->pump, ticket);
}

/* A copy, so that the job may end or close its input while this one is in use. */
static int copy_input(job *j, bool is_terminal, error *err)
{
    HOLD(&j->table->mutex);
    pid_t pid = child_pid(j->leader);
    int copy = -1;
    if (j->has_terminal != is_terminal)
        error_set(err, ERR_INVALID, "process %d has %s", pid,
                  is_terminal ? "no terminal" : "a terminal: send its input as pty");
    else if (j->input < 0)
        error_set(err, ERR_INVALID, "stdin of process %d is closed, or was not asked for", pid);
    else if ((copy = fcntl(j->input, F_DUPFD_CLOEXEC, 0)) < 0)
        error_errno(err, errno, "reach the input of process %d", pid);
    return copy;
}

bool job_write(job *j, span bytes, bool to_terminal, int caller_socket, error *err)
{
    AUTO_FD int input = copy_input(j, to_terminal, err);
    if (input < 0)
        return false;
    HOLD(&j->writing);
    while (bytes.len > 0) {
        struct pollfd watched[] = {{input, POLLOUT, 0}, {caller_socket, 0, 0}};
        poll(watched, ARRAY_LEN(watched), -1);
        if (watched[0].revents & (POLLERR | POLLHUP))
            return error_set(err, ERR_INVALID, "process %d has closed its input",
                             child_pid(j->leader));
        if (!watched[0].revents && watched[1].revents)
            return error_set(err, ERR_UNAVAILABLE, "the caller has gone");
        ssize_t written = write(input, bytes.data, bytes.len);
        if (written < 0 && errno != EAGAIN && errno != EPIPE)
            return error_errno(err, errno, "write to process %d", child_pid(j->leader));
        bytes = span_after(bytes, written < 0 ? 0 : (size_t)written);
    }
    return true;
}

bool job_close_input(job *j, error *err)
{
    if (j->has_terminal)
        return error_set(err, ERR_INVALID,
                         "a terminal's input cannot be closed: send Ctrl+D (0x04)");
    HOLD(&j->table->mutex);
    fd_close(&j->input);
    return true;
}

bool job_resize(job *j, const struct winsize *size, error *err)
{
    AUTO_FD int terminal = copy_input(j, true, err);
    return terminal >= 0 &&
           (ioctl(terminal, TIOCSWINSZ, size) == 0 || error_errno(err, errno, "resize"));
}

bool job_signal(job *j, int signal_number, error *err)
{
    if (killpg(child_pid(j->leader), signal_number) < 0)
        return error_errno(err, errno, "signal process %d", child_pid(j->leader));
    if (signal_number != SIGKILL)
        return true;
    process_await(child_pidfd(j->leader), KILL_WAIT_MS);
    HOLD(&j->table->mutex);
    if (j->state == JOB_RUNNING)
        j->state = JOB_KILLED;
    return true;
}
