/* Asking the cell's client for a line, on the stdin channel. */
#include "base/clock.h"
#include "base/json_text.h"
#include "core/content.h"
#include "core/kernel_private.h"

#include <poll.h>
#include <sys/eventfd.h>

/* A client's stdin socket may connect a little later than the shell socket that sent the cell. */
enum { CONNECT_WAIT_MS = 2000, RETRY_MS = 10 };

/* Returns false if a signal or an interrupt ended the wait. */
static bool await_change(kernel *k, unsigned interrupts_before, int timeout_ms, error *err)
{
    struct pollfd fds[] = {
        {.fd = channel_fd(k->endpoints.channels[CHANNEL_STDIN]), .events = POLLIN},
        {.fd = k->main_wake_fd, .events = POLLIN},
    };
    int ready = poll(fds, ARRAY_LEN(fds), timeout_ms);
    eventfd_read(k->main_wake_fd, &(eventfd_t){0});
    if (ready < 0 || k->interrupt_count != interrupts_before)
        return error_set(err, ERR_UNAVAILABLE, "the wait for input was interrupted");
    return true;
}

static bool ask(kernel *k, span content, unsigned interrupts_before, error *err)
{
    channel *stdin_channel = k->endpoints.channels[CHANNEL_STDIN];
    /* Answers to earlier prompts that were interrupted. */
    for (message *stale; (stale = channel_receive(stdin_channel));)
        message_free(stale);
    int64_t deadline_ms = clock_monotonic_ms() + CONNECT_WAIT_MS;
    while (
        !channel_reply(stdin_channel, k->cell_request, "input_request", SPAN(""), content, err)) {
        if (clock_monotonic_ms() > deadline_ms)
            return error_set(err, ERR_INVALID, "the cell's client has no stdin channel");
        if (!await_change(k, interrupts_before, RETRY_MS, err))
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

bool kernel_input(kernel *k, span prompt, bool password, buffer *line, error *err)
{
    if (kernel_in_forked_child() || !pthread_equal(pthread_self(), k->main_thread))
        return error_set(err, ERR_INVALID, "only the cell's own thread can ask for input");
    if (!k->cell_request || !k->cell_allows_stdin)
        return error_set(err, ERR_INVALID, "this cell has nobody to ask for input");
    unsigned interrupts_before = k->interrupt_count;
    output_settle(k->output);
    AUTO_BUFFER buffer content = {0};
    buffer_printf(&content, "{\"password\":%s,\"prompt\":", password ? "true" : "false");
    json_text_quote(&content, prompt);
    buffer_add_text(&content, "}");
    if (!ask(k, buffer_span(&content), interrupts_before, err))
        return false;

    while (true) {
        AUTO_MESSAGE message *reply = channel_receive(k->endpoints.channels[CHANNEL_STDIN]);
        if (reply && is_answer(reply, k->cell_request)) {
            json_slice_decode(json_scan_member(message_get_parts(reply)->content, "value"), line);
            return true;
        }
        if (!reply && !await_change(k, interrupts_before, -1, err))
            return false;
    }
}
