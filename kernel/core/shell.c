/* A subshell's loop: takes its requests and dispatches them. */
#include "core/content.h"
#include "core/kernel_private.h"

#include <poll.h>
#include <sys/eventfd.h>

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

static bool ask_language(kernel *k, const message *request)
{
    bool taken = k->language.request && k->language.request(k->self, k, request);
    if (kernel_in_forked_child())
        _exit(0);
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

static void dispatch(subshell *s, const message *request, bool is_aborted)
{
    kernel *k = s->kernel;
    AUTO_BUFFER buffer content = {0};
    if (!message_is(request, "execute_request")) {
        if (!control_answer(k, request, &content) && !ask_language(k, request))
            write_empty_answer(request, &content);
    } else if (is_aborted) {
        buffer_add_text(&content, "{\"status\":\"aborted\"}");
    } else {
        execute_handle(s, request);
    }
    if (content.len > 0)
        kernel_reply(k, request, buffer_span(&content));
}

static void set_request(subshell *s, const message *request)
{
    kernel *k = s->kernel;
    pthread_mutex_lock(&k->interrupt_lock);
    s->request = request;
    s->handling = request != NULL;
    s->handling_cell = request && message_is(request, "execute_request");
    s->interrupt_count = 0;
    if (request && s == &k->parent)
        cell_processes_begin(&k->processes);
    pthread_mutex_unlock(&k->interrupt_lock);
}

static void handle(subshell *s, const message *request, bool is_aborted)
{
    kernel *k = s->kernel;
    span header = message_get_parts(request)->header;
    bool is_cell = message_is(request, "execute_request");
    bool holds = is_cell && s == &k->parent && k->bridged;
    /* What a widget's callback prints belongs to the comm message. Afterwards, the output of
     * background work belongs to the parent subshell's last cell again. */
    bool borrows = is_cell ? s != &k->parent : message_is_comm(request);
    /* A client that has seen `busy` can interrupt. */
    set_request(s, request);
    if (holds)
        output_hold(k->output, true);
    output_status(k->output, header, "busy");
    if (borrows)
        output_borrow(k->output, header);
    dispatch(s, request, is_aborted);
    if (borrows)
        output_give_back(k->output, header);
    if (holds)
        output_hold(k->output, false);
    set_request(s, NULL);
    output_status(k->output, header, "idle");
    if (message_is(request, "shutdown_request"))
        control_shut_down(k);
}

void kernel_get_comm_fds(const kernel *k, int fds[KERNEL_COMM_FD_COUNT])
{
    const subshell *s = subshell_current();
    fds[0] = s->wake_fd;
    /* For the children, the service thread watches it. */
    fds[1] = s == &k->parent ? channel_fd(k->endpoints.channels[CHANNEL_SHELL]) : -1;
}

void kernel_serve_comms(kernel *k)
{
    subshell *s = subshell_current();
    const message *outer = s->request;
    eventfd_read(s->wake_fd, &(eventfd_t){0});
    AUTO_MESSAGE message *request = router_take_comm(s);
    if (!request)
        return;
    /* A widget sends its next change only once it has seen `idle` for the last. */
    span header = message_get_parts(request)->header;
    s->request = request;
    output_status(k->output, header, "busy");
    ask_language(k, request);
    output_give_back(k->output, header);
    output_status(k->output, header, "idle");
    s->request = outer;
    /* The next has its turn after whatever this one has set going. */
    eventfd_write(s->wake_fd, 1);
}

/* Returns false if the caller's own reason to wake has come. */
static bool await_request(subshell *s, int wake_fd, int timeout_ms)
{
    kernel *k = s->kernel;
    int rest_ms = s == &k->parent ? changed_files_rest(k->files) : -1;
    if (rest_ms >= 0 && (timeout_ms < 0 || rest_ms < timeout_ms))
        timeout_ms = rest_ms;
    int own[KERNEL_COMM_FD_COUNT];
    kernel_get_comm_fds(k, own);
    struct pollfd fds[] = {
        {.fd = own[0], .events = POLLIN},
        {.fd = own[1], .events = POLLIN},
        {.fd = wake_fd, .events = POLLIN},
    };
    poll(fds, ARRAY_LEN(fds), timeout_ms);
    if (fds[0].revents)
        eventfd_read(s->wake_fd, &(eventfd_t){0});
    return fds[0].revents || fds[1].revents;
}

kernel_event kernel_step(kernel *k, int wake_fd, int timeout_ms)
{
    subshell *s = subshell_current();
    for (bool waited = false; !k->shutting_down; waited = true) {
        if (s == &k->parent && atomic_exchange(&k->has_interrupted_children, false))
            return KERNEL_CHILDREN_INTERRUPTED;
        bool is_aborted;
        bool is_last;
        AUTO_MESSAGE message *request = router_take(s, &is_aborted, &is_last);
        if (request) {
            handle(s, request, is_aborted);
            return KERNEL_SERVED;
        }
        if (is_last)
            break;
        /* A second wait would stretch the caller's timeout. */
        if ((waited && timeout_ms >= 0) || !await_request(s, wake_fd, timeout_ms))
            return KERNEL_WOKEN;
    }
    return KERNEL_SHUTDOWN;
}
