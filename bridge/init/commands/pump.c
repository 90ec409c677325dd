#include "init/commands/pump.h"

#include "base/alloc.h"
#include "base/lock.h"
#include "init/deadline.h"

#include <signal.h>
#include <sys/eventfd.h>
#include <sys/wait.h>

/* LAST_READS covers the largest pipe and a terminal's buffer, yet stops a writer that lives on. */
enum { READ_LEN = 64 * KIB, LAST_READS = 64 };

/* Init is frozen with the sandbox, and is not told. While a deadline is pending a pump turns at
 * least every TICK_MS, so a much longer gap was a sleep, which deadlines leave out. */
enum { TICK_MS = 250, SHORTEST_SLEEP_MS = 1000 };

enum { WATCH_WAKE, WATCH_EXIT, WATCH_OUTPUTS, WATCH_READERS = WATCH_OUTPUTS + 2 };

typedef enum { LEADER_RUNNING, LEADER_EXITED, OUTPUT_OVER } pump_stage;

struct pump {
    pump_spec spec;
    audience *audience;
    pump_stage stage;
    int wait_status;
    int wake_fd;
    int64_t tick_due_ms;

    pthread_mutex_t mutex; /* guards the rest */
    bool is_running;
    buffer arrivals; /* tickets */
};

pump *pump_new(const pump_spec *spec, int wake_fd)
{
    pump *p = xalloc(sizeof *p);
    *p = (pump){.spec = *spec,
                .audience = audience_new(child_pid(spec->leader)),
                .wake_fd = wake_fd,
                .tick_due_ms = DEADLINE_NEVER,
                .mutex = PTHREAD_MUTEX_INITIALIZER};
    return p;
}

void pump_free(pump *p)
{
    if (!p)
        return;
    audience_free(p->audience);
    fd_close(&p->spec.outputs[0]);
    fd_close(&p->spec.outputs[1]);
    fd_close(&p->wake_fd);
    buffer_release(&p->arrivals);
    free(p);
}

/* False if there was nothing to read. A terminal reports its end as EIO. */
static bool read_output(pump *p, size_t index)
{
    int *fd = &p->spec.outputs[index];
    if (*fd < 0)
        return false;
    char bytes[READ_LEN];
    ssize_t got = read(*fd, bytes, sizeof bytes);
    output_channel channel = index == 0 ? CHANNEL_STDOUT : CHANNEL_STDERR;
    if (got > 0)
        audience_publish(p->audience, p->spec.is_terminal ? CHANNEL_PTY : channel,
                         (span){bytes, (size_t)got});
    else if (got == 0 || errno != EAGAIN)
        fd_close(fd);
    return got > 0;
}

/* What a command leaves in the background may still write to its pipes, and is waited for. But a
 * terminal closes with its shell, and nobody waits for the survivors of a command that
 * was killed. */
static void note_exit(pump *p)
{
    child_has_exited(p->spec.leader, &p->wait_status);
    p->stage = LEADER_EXITED;
    p->spec.deadline_ms = DEADLINE_NEVER;
    bool killed = WIFSIGNALED(p->wait_status) && WTERMSIG(p->wait_status) == SIGKILL;
    if (!killed && !p->spec.is_terminal)
        return;
    for (size_t i = 0; i < ARRAY_LEN(p->spec.outputs); i++) {
        for (int reads = 0; reads < LAST_READS && read_output(p, i);)
            reads++;
        fd_close(&p->spec.outputs[i]);
    }
}

static void note_end(pump *p)
{
    p->stage = OUTPUT_OVER;
    audience_publish_end(p->audience, p->wait_status);
    p->spec.on_end(p->spec.data, audience_has_news(p->audience));
}

static void leave_out_sleep(pump *p)
{
    int64_t late_ms = clock_monotonic_ms() - p->tick_due_ms;
    if (late_ms < SHORTEST_SLEEP_MS)
        return;
    deadline_postpone(&p->spec.deadline_ms, late_ms);
    audience_postpone(p->audience, late_ms);
    p->tick_due_ms += late_ms;
}

static int next_wait_ms(pump *p, int64_t recheck_ms)
{
    leave_out_sleep(p);
    int64_t due_ms = deadline_sooner(recheck_ms, p->spec.deadline_ms);
    p->tick_due_ms = due_ms == DEADLINE_NEVER ? DEADLINE_NEVER : clock_monotonic_ms() + TICK_MS;
    return deadline_poll_ms(deadline_sooner(due_ms, p->tick_due_ms));
}

static void turn(pump *p)
{
    int64_t recheck_ms;
    bool reads = audience_has_room(p->audience, &recheck_ms);
    struct pollfd watched[WATCH_READERS + AUDIENCE_MAX_READERS] = {
        [WATCH_WAKE] = {p->wake_fd, POLLIN, 0},
        [WATCH_EXIT] = {p->stage == LEADER_RUNNING ? child_exit_fd(p->spec.leader) : -1, POLLIN, 0},
        [WATCH_OUTPUTS] = {reads ? p->spec.outputs[0] : -1, POLLIN, 0},
        [WATCH_OUTPUTS + 1] = {reads ? p->spec.outputs[1] : -1, POLLIN, 0},
    };
    size_t reader_count = audience_watch(p->audience, watched + WATCH_READERS);
    poll(watched, WATCH_READERS + reader_count, next_wait_ms(p, recheck_ms));

    audience_note_departures(p->audience, watched + WATCH_READERS);
    if (watched[WATCH_WAKE].revents)
        eventfd_read(p->wake_fd, &(eventfd_t){0});
    for (size_t i = 0; i < ARRAY_LEN(p->spec.outputs); i++) {
        if (watched[WATCH_OUTPUTS + i].revents)
            read_output(p, i);
    }
    if (watched[WATCH_EXIT].revents)
        note_exit(p);
    if (p->stage == LEADER_EXITED && p->spec.outputs[0] < 0 && p->spec.outputs[1] < 0)
        note_end(p);
    leave_out_sleep(p);
    if (deadline_has_passed(p->spec.deadline_ms)) {
        killpg(child_pid(p->spec.leader), SIGKILL);
        p->spec.deadline_ms = DEADLINE_NEVER;
    }
}

/* Admits new readers and writes to all. False, with the pump now idle, if nothing is left to do. */
static bool serve_readers(pump *p)
{
    HOLD(&p->mutex);
    for (audience_ticket ticket; p->arrivals.len > 0; buffer_consume(&p->arrivals, sizeof ticket)) {
        memcpy(&ticket, p->arrivals.data, sizeof ticket);
        if (ticket.resumes)
            ticket.deadline_ms = p->spec.deadline_ms;
        audience_admit(p->audience, ticket);
    }
    audience_flush(p->audience);
    p->is_running = p->stage != OUTPUT_OVER || !audience_is_empty(p->audience);
    return p->is_running;
}

/* True if the caller must run the pump. */
static bool arrive(pump *p, audience_ticket ticket)
{
    HOLD(&p->mutex);
    buffer_append(&p->arrivals, &ticket, sizeof ticket);
    if (p->is_running)
        eventfd_write(p->wake_fd, 1);
    return !TAKE_VALUE(p->is_running, true);
}

void pump_follow(pump *p, audience_ticket ticket)
{
    if (!arrive(p, ticket))
        return;
    while (serve_readers(p))
        turn(p);
}
