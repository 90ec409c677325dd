#include "init/child.h"

#include "base/alloc.h"
#include "base/lock.h"
#include "base/string_list.h"
#include "ipc/spawn.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/queue.h>
#include <sys/wait.h>

struct child {
    LIST_ENTRY(child) link;
    child_table *table;
    pid_t pid;
    int pidfd;
    int exit_fd;
    bool exited;
    int wait_status;
};

struct child_table {
    pthread_mutex_t mutex;
    LIST_HEAD(, child) held;
};

child_table *child_table_new(void)
{
    child_table *table = xalloc(sizeof *table);
    pthread_mutex_init(&table->mutex, NULL);
    return table;
}

void child_table_reap(child_table *table)
{
    HOLD(&table->mutex);
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
        child *c;
        LIST_FOREACH (c, &table->held, link) {
            if (c->pid != pid || c->exited)
                continue;
            c->exited = true;
            c->wait_status = status;
            eventfd_write(c->exit_fd, 1);
        }
    }
}

/* Places the descriptors, with *report_fd after them and closing on exec. */
static bool place_fds(const fd_list *given, int *report_fd, error *err)
{
    int fds[PROCESS_MAX_FDS + 1] = {-1, -1, -1};
    memcpy(fds, given->fds, given->count * sizeof *fds);
    size_t count = given->count < 3 ? 3 : given->count;
    fds[count] = *report_fd;
    if (!process_place_fds(fds, count + 1))
        return error_errno(err, errno, "pass %zu descriptors", count);
    *report_fd = (int)count;
    return fcntl(*report_fd, F_SETFD, FD_CLOEXEC) == 0 || error_errno(err, errno, "fcntl");
}

/* Returns only on failure. */
static void execute(const child_spec *spec, int *report_fd, error *err)
{
    if (!place_fds(spec->fds, report_fd, err) || !account_become(spec->user, err))
        return;
    /* Only a dumpable process owns its /proc files, and init's descriptors are closed by now. */
    prctl(PR_SET_DUMPABLE, 1);
    if (!spawn_prepare(spec->request, err))
        return;
    if (spec->takes_terminal && ioctl(0, TIOCSCTTY, 0) < 0) {
        error_errno(err, errno, "take the terminal");
        return;
    }
    process_reset_signals();
    char **argv = string_list_from_array(json_object_get(spec->request, "argv"));
    environ = string_list_from_env(json_object_get(spec->request, "env"));
    execvp(argv[0], argv);
    error_errno(err, errno, "run %s", argv[0]);
}

/* The table's lock keeps the reaper away until the child is on record. */
static child *fork_child(child_table *table, const child_spec *spec, int report_fd, error *err)
{
    HOLD(&table->mutex);
    AUTO_FD int exit_fd = eventfd(0, EFD_CLOEXEC);
    pid_t pid = exit_fd < 0 ? -1 : fork();
    if (pid < 0) {
        error_errno(err, errno, "start a process (the sandbox may be at its limit)");
        return NULL;
    }
    if (pid == 0) {
        error failure = {0};
        execute(spec, &report_fd, &failure);
        _exit(write(report_fd, &failure, sizeof failure) < 0 ? 126 : 127);
    }
    child *c = xalloc(sizeof *c);
    *c = (child){
        .table = table, .pid = pid, .pidfd = process_open(pid), .exit_fd = TAKE_FD(exit_fd)};
    LIST_INSERT_HEAD(&table->held, c, link);
    return c;
}

child *child_start(child_table *table, const child_spec *spec, error *err)
{
    int report[2];
    if (pipe2(report, O_CLOEXEC) < 0) {
        error_errno(err, errno, "make a pipe");
        return NULL;
    }
    AUTO_FD int report_fd = report[0];
    AUTO_CHILD child *c = fork_child(table, spec, report[1], err);
    close(report[1]);
    if (!c || read(report_fd, err, sizeof *err) > 0)
        return NULL;
    return TAKE(c);
}

void child_release(child **c)
{
    if (!*c)
        return;
    HOLD(&(*c)->table->mutex);
    LIST_REMOVE(*c, link);
    fd_close(&(*c)->pidfd);
    fd_close(&(*c)->exit_fd);
    free(TAKE(*c));
}

pid_t child_pid(const child *c)
{
    return c->pid;
}

int child_pidfd(const child *c)
{
    return c->pidfd;
}

int child_exit_fd(const child *c)
{
    return c->exit_fd;
}

bool child_has_exited(const child *c, int *wait_status)
{
    HOLD(&c->table->mutex);
    if (wait_status)
        *wait_status = c->wait_status;
    return c->exited;
}
