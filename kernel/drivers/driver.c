#include "drivers/driver.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/json_scan.h"
#include "base/json_text.h"
#include "base/source_text.h"
#include "drivers/child.h"
#include "drivers/event_reader.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { READ_LEN = 64 * 1024, REPEAT_INTERRUPT_MS = 1000 };

typedef enum { CELL_SENT, CELL_RUNNING, CELL_SUCCEEDED, CELL_FAILED } cell_state;

typedef struct {
    kernel *kernel;
    child child;
    event_reader events;
    int interrupt_fd;     /* counts the interrupts that have not been passed on */
    int64_t repeat_at_ms; /* when the last interrupt is sent once more; 0 for never */
    unsigned long cell_number;
    cell_state state;
    bool is_silent;
} driver;

static bool has_open_cell(const driver *d)
{
    return d->state == CELL_SENT || d->state == CELL_RUNNING;
}

static void fail_cell(driver *d, span name, span value, span traceback)
{
    AUTO_BUFFER buffer lines = {0};
    buffer_add_text(&lines, "[");
    if (traceback.len > 0) {
        json_text_quote(&lines, traceback);
    } else {
        AUTO_BUFFER buffer summary = {0};
        buffer_printf(&summary, "%.*s%s%.*s", SPAN_ARGS(name), value.len ? ": " : "",
                      SPAN_ARGS(value));
        json_text_quote(&lines, buffer_span(&summary));
    }
    buffer_add_text(&lines, "]");
    kernel_fail(d->kernel, name, value, buffer_span(&lines));
    d->state = CELL_FAILED;
}

static void publish_bundle(driver *d, event_kind kind, span text)
{
    json_scan scan = json_scan_begin(text);
    json_slice bundle;
    if (!span_starts_with(text, "{") || !json_scan_value(&scan, &bundle)) {
        kernel_write(d->kernel, STREAM_STDERR, SPAN("[a result was left out: it is not JSON]\n"));
    } else if (kind == EVENT_RESULT) {
        kernel_publish_result(d->kernel, bundle.text);
    } else {
        AUTO_BUFFER buffer content = {0};
        buffer_printf(&content, "{\"data\":%.*s,\"metadata\":{}}", SPAN_ARGS(bundle.text));
        kernel_publish(d->kernel, "display_data",
                       &(message_parts){.content = buffer_span(&content)});
    }
}

static void acknowledge(const driver *d)
{
    send(d->child.events_fd, "", 1, MSG_NOSIGNAL);
}

static void handle_event(driver *d, const event *e)
{
    /* Output may come from the background, but nothing else belongs between cells. */
    if (!has_open_cell(d) && e->kind != EVENT_FLUSH && e->kind != EVENT_DISPLAY)
        return;
    switch (e->kind) {
    case EVENT_NONE:
        break;
    case EVENT_RUNNING:
        d->state = CELL_RUNNING;
        break;
    case EVENT_FLUSH:
        kernel_flush(d->kernel);
        acknowledge(d);
        break;
    case EVENT_DISPLAY:
        publish_bundle(d, e->kind, e->fields[0]);
        acknowledge(d);
        break;
    case EVENT_RESULT:
        if (!d->is_silent)
            publish_bundle(d, e->kind, e->fields[0]);
        break;
    case EVENT_ERROR:
        fail_cell(d, e->fields[0], e->fields[1], e->fields[2]);
        break;
    case EVENT_INTERRUPTED:
        fail_cell(d, SPAN("KeyboardInterrupt"), SPAN(""), SPAN(""));
        break;
    case EVENT_DONE:
        d->state = CELL_SUCCEEDED;
        break;
    }
}

/* Ends this process as the interpreter ended, so that our parent can name the cause. No reply goes
 * out for a cell that is open: the kernel's death is its ending. */
__attribute__((noreturn)) static void follow_child(driver *d)
{
    int status = child_stop(&d->child);
    kernel_free(d->kernel);
    if (WIFSIGNALED(status)) {
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
        signal(WTERMSIG(status), SIG_DFL);
        raise(WTERMSIG(status));
    }
    _exit(WEXITSTATUS(status));
}

static void receive_events(driver *d)
{
    buffer *input = &d->events.input;
    ssize_t got = read(d->child.events_fd, buffer_reserve(input, READ_LEN), READ_LEN);
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
        follow_child(d);
    input->len += got > 0 ? (size_t)got : 0;
    event e;
    do {
        error err = {0};
        if (!event_reader_next(&d->events, &e, &err)) {
            dprintf(STDERR_FILENO, "the interpreter was stopped: %s\n", err.message);
            follow_child(d);
        }
        handle_event(d, &e);
    } while (e.kind != EVENT_NONE);
}

/* Waits for one thing to happen, and deals with it. */
static void exchange(driver *d, buffer *unsent, int timeout_ms)
{
    enum { EVENTS, ENDED, INTERRUPT, ROOM };
    struct pollfd fds[] = {
        [EVENTS] = {.fd = d->child.events_fd, .events = POLLIN},
        [ENDED] = {.fd = d->child.pidfd, .events = POLLIN},
        [INTERRUPT] = {.fd = d->state == CELL_RUNNING ? d->interrupt_fd : -1, .events = POLLIN},
        [ROOM] = {.fd = unsent->len ? d->child.cells_fd : -1, .events = POLLOUT},
    };
    if (poll(fds, ARRAY_LEN(fds), timeout_ms) <= 0)
        return;
    eventfd_t count;
    if (fds[INTERRUPT].revents && eventfd_read(d->interrupt_fd, &count) == 0) {
        child_interrupt(&d->child, d->cell_number);
        d->repeat_at_ms = clock_monotonic_ms() + REPEAT_INTERRUPT_MS;
    }
    if (fds[EVENTS].revents) {
        receive_events(d);
    } else if (fds[ENDED].revents) {
        follow_child(d);
    } else if (fds[ROOM].revents) {
        ssize_t sent = send(d->child.cells_fd, unsent->data, unsent->len, MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN && errno != EINTR)
            follow_child(d);
        buffer_consume(unsent, sent > 0 ? (size_t)sent : 0);
    }
}

static bool add_field(buffer *request, span text)
{
    buffer_add(request, text);
    buffer_append(request, "", 1);
    return !memchr(text.data, '\0', text.len);
}

static bool write_request(buffer *request, unsigned long number, const cell *c)
{
    AUTO_JSON json_t *variables = c->env_vars.len ? json_parse_object(c->env_vars, NULL) : NULL;
    buffer_printf(request, "%lu%c%zu%c", number, '\0', json_object_size(variables), '\0');
    const char *name;
    json_t *value;
    json_object_foreach (variables, name, value) {
        span text = json_is_string(value)
                        ? (span){json_string_value(value), json_string_length(value)}
                        : SPAN("");
        if (!add_field(request, span_of(name)) || !add_field(request, text))
            return false;
    }
    AUTO_BUFFER buffer code = {0};
    source_text_add(&code, c->code.len ? c->code : SPAN(""));
    return add_field(request, buffer_span(&code));
}

/* A command that was just being started misses the signal, and its interpreter then waits for it.
 * Returns how long to wait before asking again. */
static int repeat_interrupt_when_due(driver *d)
{
    if (d->repeat_at_ms == 0)
        return -1;
    int64_t left_ms = d->repeat_at_ms - clock_monotonic_ms();
    if (left_ms > 0)
        return (int)left_ms;
    child_interrupt(&d->child, d->cell_number);
    d->repeat_at_ms = 0;
    return -1;
}

static bool execute(void *self, kernel *k, const cell *c, buffer *reply)
{
    (void)reply;
    driver *d = self;
    AUTO_BUFFER buffer request = {0};
    if (!write_request(&request, ++d->cell_number, c)) {
        fail_cell(d, SPAN("SyntaxError"),
                  SPAN("a cell and its variables cannot hold a NUL character"), SPAN(""));
        return false;
    }
    /* Forget an interrupt that came too late for the cell before, but not one for this cell. */
    eventfd_t stale;
    eventfd_read(d->interrupt_fd, &stale);
    if (kernel_interrupted(k))
        eventfd_write(d->interrupt_fd, 1);

    d->state = CELL_SENT;
    d->is_silent = c->silent;
    d->repeat_at_ms = 0;
    while (has_open_cell(d))
        exchange(d, &request, repeat_interrupt_when_due(d));
    return d->state == CELL_SUCCEEDED;
}

static void interrupt(void *self)
{
    const driver *d = self;
    eventfd_write(d->interrupt_fd, 1);
}

/* One descriptor that is readable when the child has sent something or has ended. */
static int watch_child(const child *c, error *err)
{
    AUTO_FD int fd = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event readable = {.events = EPOLLIN};
    if (fd < 0 || epoll_ctl(fd, EPOLL_CTL_ADD, c->events_fd, &readable) < 0 ||
        epoll_ctl(fd, EPOLL_CTL_ADD, c->pidfd, &readable) < 0) {
        error_errno(err, errno, "watch the interpreter");
        return -1;
    }
    return TAKE_FD(fd);
}

bool driver_serve(const kernel_options *options, const char *info, char *const *argv, error *err)
{
    AUTO_FD int interrupt_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (interrupt_fd < 0)
        return error_errno(err, errno, "make an eventfd");
    driver d = {.interrupt_fd = interrupt_fd, .state = CELL_SUCCEEDED};
    interpreter language = {.info = info, .execute = execute, .interrupt = interrupt};
    d.kernel = kernel_new(options, &language, &d, err);
    if (!d.kernel)
        return false;
    AUTO_FD int wake_fd = child_start(&d.child, argv, err) ? watch_child(&d.child, err) : -1;
    if (wake_fd >= 0) {
        for (kernel_event e; (e = kernel_step(d.kernel, wake_fd, -1)) != KERNEL_SHUTDOWN;)
            if (e == KERNEL_WOKEN)
                exchange(&d, &(buffer){0}, 0);
        child_stop(&d.child);
    }
    kernel_free(d.kernel);
    buffer_release(&d.events.input);
    return wake_fd >= 0;
}
