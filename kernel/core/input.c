/* Asking the cell's client for a line, on the stdin channel. */
#include "base/clock.h"
#include "base/json_text.h"
#include "core/content.h"
#include "core/kernel_private.h"

#include <poll.h>
#include <sys/eventfd.h>

/* A client's stdin socket may connect a little later than the shell socket that sent the cell. */
enum { CONNECT_WAIT_MS = 2000, RETRY_MS = 10 };

/* What ends a wait for input early. */
typedef struct {
    unsigned interrupts_before;
    int cancel_fd;
} endings;

/* Returns false if a signal or one of the endings came. `fd` may be -1. */
static bool await_change(subshell *s, int fd, endings until, int timeout_ms, error *err)
{
    struct pollfd fds[] = {{.fd = until.cancel_fd, .events = POLLIN},
                           {.fd = fd, .events = POLLIN},
                           {.fd = s->wake_fd, .events = POLLIN}};
    int ready = poll(fds, ARRAY_LEN(fds), timeout_ms);
    eventfd_read(s->wake_fd, &(eventfd_t){0});
    bool is_interrupted = s == &s->kernel->parent && s->interrupt_count != until.interrupts_before;
    if (ready < 0 || fds[0].revents || is_interrupted)
        return error_set(err, ERR_UNAVAILABLE, "the wait for input was interrupted");
    return !s->kernel->shutting_down || error_set(err, ERR_INVALID, "the kernel is shutting down");
}

static bool ask(subshell *s, span content, endings until, error *err)
{
    channel *stdin_channel = s->kernel->endpoints.channels[CHANNEL_STDIN];
    /* Answers to earlier prompts that were interrupted. */
    for (message *stale; (stale = channel_receive(stdin_channel));)
        message_free(stale);
    int64_t deadline_ms = clock_monotonic_ms() + CONNECT_WAIT_MS;
    while (
        !channel_reply(stdin_channel, s->cell_request, "input_request", SPAN(""), content, err)) {
        if (clock_monotonic_ms() > deadline_ms)
            return error_set(err, ERR_INVALID, "the cell's client has no stdin channel");
        if (!await_change(s, channel_fd(stdin_channel), until, RETRY_MS, err))
            return false;
        channel_has_input(stdin_channel);
    }
    return true;
}

static bool is_answer(const message *reply, const message *request)
{
    const message_parts *answered = message_get_parts(reply);
    const message_parts *asked = message_get_parts(request);
    return message_is(reply, "input_reply") && span_equal(answered->routes[0], asked->routes[0]);
}

static bool await_answer(subshell *s, endings until, buffer *line, error *err)
{
    channel *stdin_channel = s->kernel->endpoints.channels[CHANNEL_STDIN];
    while (true) {
        AUTO_MESSAGE message *reply = channel_receive(stdin_channel);
        if (reply && is_answer(reply, s->cell_request)) {
            json_slice_decode(json_scan_member(message_get_parts(reply)->content, "value"), line);
            return true;
        }
        if (!reply && !await_change(s, channel_fd(stdin_channel), until, -1, err))
            return false;
    }
}

bool kernel_input(kernel *k, span prompt, bool password, int cancel_fd, buffer *line, error *err)
{
    subshell *s = subshell_current();
    if (kernel_in_forked_child() || !s)
        return error_set(err, ERR_INVALID, "only the cell's own thread can ask for input");
    if (!s->cell_request || !s->cell_allows_stdin)
        return error_set(err, ERR_INVALID, "this cell has nobody to ask for input");
    endings until = {s->interrupt_count, cancel_fd};
    output_settle(k->output);
    AUTO_BUFFER buffer content = {0};
    buffer_printf(&content, "{\"password\":%s,\"prompt\":", password ? "true" : "false");
    json_text_quote(&content, prompt);
    buffer_add_text(&content, "}");

    /* Clients need not say which prompt they answer, so subshells take turns. */
    while (pthread_mutex_trylock(&k->stdin_lock) != 0) {
        if (!await_change(s, -1, until, RETRY_MS, err))
            return false;
    }
    bool is_answered =
        ask(s, buffer_span(&content), until, err) && await_answer(s, until, line, err);
    pthread_mutex_unlock(&k->stdin_lock);
    /* The waits may have swallowed word of a comm message. */
    eventfd_write(s->wake_fd, 1);
    return is_answered;
}
