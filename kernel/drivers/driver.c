#include "drivers/driver.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/json_scan.h"
#include "base/json_text.h"
#include "base/source_text.h"
#include "drivers/child.h"
#include "drivers/event_reader.h"
#include "drivers/questions.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { READ_LEN = 64 * 1024, REPEAT_INTERRUPT_MS = 1000, ANSWER_WAIT_MS = 5000 };

typedef enum { CELL_SENT, CELL_RUNNING, CELL_SUCCEEDED, CELL_FAILED } cell_state;

typedef struct {
    kernel *kernel;
    child child;
    event_reader events;
    buffer unsent_cells;
    buffer unsent_lines;
    buffer answer;
    int interrupt_fd;     /* counts the interrupts that have not been passed on */
    int64_t repeat_at_ms; /* when the last interrupt is sent once more; 0 for never */
    unsigned long cell_number;
    cell_state state;
    bool is_silent;
    bool is_interactive;
    bool owes_answer; /* the child, to the last question */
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

static void pass_on_interrupt(driver *d)
{
    eventfd_t count;
    if (eventfd_read(d->interrupt_fd, &count) < 0)
        return;
    child_interrupt(&d->child, d->cell_number);
    d->repeat_at_ms = clock_monotonic_ms() + REPEAT_INTERRUPT_MS;
}

/* A cell that has been interrupted is asked no more: its child may already have left the prompt. */
static void ask_client(driver *d, span token, span kind, span prompt)
{
    AUTO_BUFFER buffer line = {0};
    error err;
    bool is_running = d->state == CELL_RUNNING;
    bool has_line =
        is_running && !kernel_interrupted(d->kernel) &&
        kernel_input(d->kernel, prompt, span_is(kind, "password"), d->child.pidfd, &line, &err);
    const char *mark = has_line ? "=" : ".";
    if (!has_line && is_running && kernel_interrupted(d->kernel)) {
        /* The signal goes first, or the cell would run on as if its input had ended. */
        pass_on_interrupt(d);
        mark = "!";
    }
    buffer_printf(&d->unsent_lines, "%.*s%s%s%c", SPAN_ARGS(token), mark, buffer_string(&line),
                  '\0');
}

static bool is_part_of_cell(event_kind kind)
{
    return kind != EVENT_FLUSH && kind != EVENT_DISPLAY && kind != EVENT_INPUT &&
           kind != EVENT_ANSWER;
}

static void handle_event(driver *d, const event *e)
{
    if (!has_open_cell(d) && is_part_of_cell(e->kind))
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
    case EVENT_INPUT:
        ask_client(d, e->fields[0], e->fields[1], e->fields[2]);
        break;
    case EVENT_ANSWER:
        buffer_clear(&d->answer);
        buffer_add(&d->answer, e->fields[0]);
        d->owes_answer = false;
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

static void send_some(driver *d, int fd, buffer *unsent)
{
    if (unsent->len == 0)
        return;
    ssize_t sent = send(fd, unsent->data, unsent->len, MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN && errno != EINTR)
        follow_child(d);
    buffer_consume(unsent, sent > 0 ? (size_t)sent : 0);
    if (unsent->len == 0)
        buffer_clear(unsent);
}

/* Waits for one thing to happen, and deals with it. */
static void exchange(driver *d, int timeout_ms)
{
    enum { EVENTS, ENDED, INTERRUPT, CELL_ROOM, LINE_ROOM };
    struct pollfd fds[] = {
        [EVENTS] = {.fd = d->child.events_fd, .events = POLLIN},
        [ENDED] = {.fd = d->child.pidfd, .events = POLLIN},
        [INTERRUPT] = {.fd = d->state == CELL_RUNNING ? d->interrupt_fd : -1, .events = POLLIN},
        [CELL_ROOM] = {.fd = d->unsent_cells.len ? d->child.cells_fd : -1, .events = POLLOUT},
        [LINE_ROOM] = {.fd = d->unsent_lines.len ? d->child.lines_fd : -1, .events = POLLOUT},
    };
    if (poll(fds, ARRAY_LEN(fds), timeout_ms) <= 0)
        return;
    if (fds[INTERRUPT].revents)
        pass_on_interrupt(d);
    if (fds[EVENTS].revents)
        receive_events(d);
    else if (fds[ENDED].revents)
        follow_child(d);
    else if (fds[CELL_ROOM].revents)
        send_some(d, d->child.cells_fd, &d->unsent_cells);
    send_some(d, d->child.lines_fd, &d->unsent_lines);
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

static void queue_notice(driver *d, const char *name, span code)
{
    add_field(&d->unsent_cells, span_of(name));
    add_field(&d->unsent_cells, SPAN("0"));
    add_field(&d->unsent_cells, code);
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

    if (d->is_interactive && c->allow_stdin)
        queue_notice(d, "attended", SPAN(""));
    buffer_add(&d->unsent_cells, buffer_span(&request));
    buffer_release(&request);
    d->state = CELL_SENT;
    d->is_silent = c->silent;
    d->repeat_at_ms = 0;
    while (has_open_cell(d))
        exchange(d, repeat_interrupt_when_due(d));
    return d->state == CELL_SUCCEEDED;
}

/* Background work may keep the child from answering. The client then gets the core's empty answer,
 * and at once for as long as the child owes this one. */
static bool answer_question(void *self, kernel *k, const message *request)
{
    driver *d = self;
    AUTO_BUFFER buffer text = {0};
    const char *name = d->is_interactive && !d->owes_answer ? question_read(request, &text) : NULL;
    span code = buffer_span(&text);
    if (!name || memchr(code.data, '\0', code.len))
        return false;
    queue_notice(d, name, code);
    d->owes_answer = true;
    int64_t deadline_ms = clock_monotonic_ms() + ANSWER_WAIT_MS;
    for (int64_t left_ms; d->owes_answer && (left_ms = deadline_ms - clock_monotonic_ms()) > 0;)
        exchange(d, (int)left_ms);
    AUTO_BUFFER buffer content = {0};
    if (d->owes_answer || !question_write_reply(request, code, buffer_span(&d->answer), &content))
        return false;
    kernel_reply(k, request, buffer_span(&content));
    return true;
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

bool driver_serve(const kernel_options *options, const char *info, char *const *argv,
                  bool is_interactive, error *err)
{
    AUTO_FD int interrupt_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (interrupt_fd < 0)
        return error_errno(err, errno, "make an eventfd");
    driver d = {
        .interrupt_fd = interrupt_fd, .state = CELL_SUCCEEDED, .is_interactive = is_interactive};
    interpreter language = {
        .info = info, .execute = execute, .request = answer_question, .interrupt = interrupt};
    d.kernel = kernel_new(options, &language, &d, err);
    if (!d.kernel)
        return false;
    AUTO_FD int wake_fd = child_start(&d.child, argv, err) ? watch_child(&d.child, err) : -1;
    if (wake_fd >= 0) {
        for (kernel_event e; (e = kernel_step(d.kernel, wake_fd, -1)) != KERNEL_SHUTDOWN;)
            if (e == KERNEL_WOKEN)
                exchange(&d, 0);
        child_stop(&d.child);
    }
    kernel_free(d.kernel);
    buffer_release(&d.events.input);
    buffer_release(&d.unsent_cells);
    buffer_release(&d.unsent_lines);
    buffer_release(&d.answer);
    return wake_fd >= 0;
}
