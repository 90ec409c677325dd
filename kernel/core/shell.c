/* The main thread's loop: takes requests from the shell channel and dispatches them. */
#include "core/content.h"
#include "core/kernel_private.h"

#include <poll.h>
#include <sys/eventfd.h>

/* A notebook sends its cells in a burst, and the first can fail before the last has arrived. */
enum { BURST_GAP_MS = 2, MAX_OVERTAKEN = 100 * 1000 };

/* For a language that does not answer these itself. */
static const struct {
    const char *type;
    const char *reply;
} empty_answers[] = {
    {"complete_request", "{\"status\":\"ok\",\"matches\":[],\"cursor_start\":0,\"cursor_end\":0,"
                         "\"metadata\":{}}"},
    {"inspect_request", "{\"status\":\"ok\",\"found\":false,\"data\":{},\"metadata\":{}}"},
    {"is_complete_request", "{\"status\":\"unknown\"}"},
    {"history_request", "{\"status\":\"ok\",\"history\":[]}"},
    {"comm_info_request", "{\"status\":\"ok\",\"comms\":{}}"},
};

static channel *shell_channel(const kernel *k)
{
    return k->endpoints.channels[CHANNEL_SHELL];
}

void shell_send_reply(kernel *k, const message *request, span metadata, span content)
{
    char type[MESSAGE_ID_SIZE];
    if (kernel_in_forked_child() || !message_reply_type(request, type))
        return;
    pthread_mutex_lock(&k->shell_lock);
    endpoints_reply(&k->endpoints, CHANNEL_SHELL, request, type, metadata, content);
    /* The send may have swallowed the signal that the main thread is waiting for. */
    if (!pthread_equal(pthread_self(), k->main_thread) && channel_has_input(shell_channel(k)))
        eventfd_write(k->main_wake_fd, 1);
    pthread_mutex_unlock(&k->shell_lock);
}

void kernel_reply(kernel *k, const message *request, span content)
{
    shell_send_reply(k, request, SPAN(""), content);
}

static message *receive(kernel *k)
{
    pthread_mutex_lock(&k->shell_lock);
    message *request = channel_receive(shell_channel(k));
    pthread_mutex_unlock(&k->shell_lock);
    return request;
}

void shell_abort_waiting(kernel *k)
{
    struct pollfd shell = {.fd = channel_fd(shell_channel(k)), .events = POLLIN};
    while (k->overtaken.len < MAX_OVERTAKEN * sizeof(void *)) {
        void *request = receive(k);
        if (request)
            buffer_append(&k->overtaken, &request, sizeof request);
        else if (k->bridged || poll(&shell, 1, BURST_GAP_MS) <= 0)
            return;
    }
}

static message *take_overtaken(kernel *k)
{
    void *request = NULL;
    if (k->overtaken.len > 0) {
        memcpy(&request, k->overtaken.data, sizeof request);
        buffer_consume(&k->overtaken, sizeof request);
    }
    return request;
}

void shell_drop_waiting(kernel *k)
{
    for (message *request; (request = take_overtaken(k));)
        message_free(request);
    buffer_release(&k->overtaken);
}

static bool ask_language(kernel *k, const message *request)
{
    if (!k->language.request)
        return false;
    /* What a widget's callback prints belongs to the comm message. Afterwards, the output of
     * background work belongs to the last cell again. */
    bool is_comm = span_starts_with(span_of(message_type(request)), "comm_");
    AUTO_BUFFER buffer last_cell = {0};
    if (is_comm) {
        output_get_parent(k->output, &last_cell);
        output_set_parent(k->output, message_get_parts(request)->header);
    }
    bool taken = k->language.request(k->self, k, request);
    if (kernel_in_forked_child())
        _exit(0);
    if (is_comm)
        output_set_parent(k->output, buffer_span(&last_cell));
    return taken;
}

static void write_empty_answer(const message *request, buffer *content)
{
    for (size_t i = 0; i < ARRAY_LEN(empty_answers); i++) {
        if (message_is(request, empty_answers[i].type)) {
            buffer_add_text(content, empty_answers[i].reply);
            return;
        }
    }
    content_write_refusal(content, "UnknownRequest", message_type(request));
}

static void dispatch(kernel *k, const message *request, bool overtaken)
{
    AUTO_BUFFER buffer content = {0};
    if (!message_is(request, "execute_request")) {
        if (!control_answer(k, request, &content) && !ask_language(k, request))
            write_empty_answer(request, &content);
    } else if (overtaken) {
        buffer_add_text(&content, "{\"status\":\"aborted\"}");
    } else {
        execute_handle(k, request);
    }
    if (content.len > 0)
        kernel_reply(k, request, buffer_span(&content));
}

static void set_handling(kernel *k, bool handling)
{
    pthread_mutex_lock(&k->interrupt_lock);
    k->handling = handling;
    k->interrupt_count = 0;
    if (handling)
        cell_processes_begin(&k->processes);
    pthread_mutex_unlock(&k->interrupt_lock);
}

static void handle(kernel *k, const message *request, bool overtaken)
{
    span header = message_get_parts(request)->header;
    /* A client that has seen `busy` can interrupt. */
    set_handling(k, true);
    output_hold(k->output, k->bridged && message_is(request, "execute_request"));
    output_status(k->output, header, "busy");
    dispatch(k, request, overtaken);
    output_hold(k->output, false);
    set_handling(k, false);
    output_status(k->output, header, "idle");
    if (message_is(request, "shutdown_request"))
        control_shut_down(k);
}

/* Returns false if the caller's own reason to wake has come. */
static bool await_request(kernel *k, int wake_fd, int timeout_ms)
{
    int rest_ms = changed_files_rest(k->files);
    if (rest_ms >= 0 && (timeout_ms < 0 || rest_ms < timeout_ms))
        timeout_ms = rest_ms;
    struct pollfd fds[] = {
        {.fd = channel_fd(shell_channel(k)), .events = POLLIN},
        {.fd = k->main_wake_fd, .events = POLLIN},
        {.fd = wake_fd, .events = POLLIN},
    };
    poll(fds, ARRAY_LEN(fds), timeout_ms);
    if (fds[1].revents)
        eventfd_read(k->main_wake_fd, &(eventfd_t){0});
    return fds[0].revents || fds[1].revents;
}

kernel_event kernel_step(kernel *k, int wake_fd, int timeout_ms)
{
    for (bool waited = false; !k->shutting_down; waited = true) {
        AUTO_MESSAGE message *request = take_overtaken(k);
        bool overtaken = request != NULL;
        if (overtaken || (request = receive(k))) {
            handle(k, request, overtaken);
            return KERNEL_SERVED;
        }
        /* A second wait would stretch the caller's timeout. */
        if ((waited && timeout_ms >= 0) || !await_request(k, wake_fd, timeout_ms))
            return KERNEL_WOKEN;
    }
    return KERNEL_SHUTDOWN;
}
