#include "supervisor/jupyter/front.h"

#include "base/alloc.h"
#include "base/log.h"
#include "jupyter/channel_watch.h"
#include "supervisor/context/attachment.h"
#include "supervisor/jupyter/broadcast.h"

/* A client's sockets connect one by one, and libzmq retries each at its own pace of 100-200 ms. */
enum {
    SUBSCRIBER_WAIT_MS = 400,
    HANDSHAKE_WAIT_MS = 3000, /* for one that has connected, and so is sure to come */
    PROMPT_RETRY_MS = 20,
    PROMPT_MAX_TRIES = 250,
    REPLY_QUEUE_LIMIT = 10000,
    LINGER_MS = 1000,
};

struct front {
    context *context;
    attachment *attachment;
    session *session;
    channel_watch *channels[CHANNEL_COUNT]; /* all but iopub */
    broadcast *iopub;
    peer *holder;
    resource_watch *port_watch; /* NULL unless the sockets are TCP */

    /* A shell request that came before its sender had subscribed, and would miss its output. */
    message *early_request;
    bool has_waited_in_vain;
    uv_timer_t subscriber_wait;

    /* An input_request, addressed, whose client's stdin socket has not connected yet. */
    message *unsent_prompt;
    int prompt_tries;
    bool awaits_input;
    uv_timer_t prompt_retry;

    int open_handles;
};

static void on_handle_closed(uv_handle_t *handle)
{
    front *f = handle->data;
    if (--f->open_handles > 0)
        return;
    session_free(f->session);
    message_free(f->early_request);
    message_free(f->unsent_prompt);
    free(f);
}

static void close_front(void *owner)
{
    front *f = owner;
    attachment_free(TAKE(f->attachment));
    for (int kind = 0; kind < CHANNEL_COUNT; kind++)
        channel_watch_free(TAKE(f->channels[kind]));
    broadcast_free(TAKE(f->iopub));
    peer_free(TAKE(f->holder));
    if (f->port_watch)
        resource_watch_close_port(TAKE(f->port_watch));
    uv_close((uv_handle_t *)&f->subscriber_wait, on_handle_closed);
    uv_close((uv_handle_t *)&f->prompt_retry, on_handle_closed);
}

static bool send_on(front *f, channel_kind kind, const message_parts *parts, error *err)
{
    return channel_send(channel_watch_sender(f->channels[kind]), parts, err);
}

/* Nobody is left to answer, and other callers' cells wait behind this one. */
static void abandon_prompt(front *f)
{
    if (TAKE_VALUE(f->awaits_input, false))
        context_interrupt(f->context);
}

static void send_prompt(uv_timer_t *prompt_retry)
{
    front *f = prompt_retry->data;
    if (f->awaits_input && !send_on(f, CHANNEL_STDIN, message_get_parts(f->unsent_prompt), NULL)) {
        if (++f->prompt_tries < PROMPT_MAX_TRIES)
            return;
        abandon_prompt(f);
    }
    message_release(&f->unsent_prompt);
    uv_timer_stop(prompt_retry);
}

static void on_context_message(void *owner, channel_kind kind, const message *msg,
                               const message *request)
{
    front *f = owner;
    if (kind == CHANNEL_IOPUB) {
        broadcast_send(f->iopub, msg);
        return;
    }
    message_parts parts = *message_get_parts(msg);
    parts.routes = message_get_parts(request)->routes;
    parts.route_count = message_get_parts(request)->route_count;
    if (kind == CHANNEL_STDIN) {
        message_free(f->unsent_prompt);
        f->unsent_prompt = message_new(&parts, NULL);
        f->awaits_input = f->unsent_prompt != NULL;
        f->prompt_tries = 0;
        uv_timer_start(&f->prompt_retry, send_prompt, 0, PROMPT_RETRY_MS);
        return;
    }
    if (message_is(msg, "execute_reply"))
        f->awaits_input = false;
    error err;
    if (!send_on(f, kind, &parts, &err) && err.code != ERR_NOT_FOUND)
        log_warning("message_dropped", "channel", channel_name(kind), "cause", err.message);
}

static void report_shutdown(front *f, channel_kind kind, const message *request)
{
    AUTO_JSON json_t *content = attachment_confirm_shutdown(f->attachment, kind, request);
    peer_send_json(f->holder, FRAME_END, content);
}

static void take_request(front *f, channel_kind kind, message *received)
{
    AUTO_MESSAGE message *msg = received;
    if (f->holder && message_is(msg, "shutdown_request"))
        report_shutdown(f, kind, msg);
    else
        attachment_send(f->attachment, kind, &msg);
}

static void admit_early_request(front *f)
{
    uv_timer_stop(&f->subscriber_wait);
    channel_watch_pause(f->channels[CHANNEL_SHELL], false);
    take_request(f, CHANNEL_SHELL, TAKE(f->early_request));
}

static void on_subscriber_wait_over(uv_timer_t *subscriber_wait)
{
    front *f = subscriber_wait->data;
    f->has_waited_in_vain = true;
    admit_early_request(f);
}

static void on_subscribers_changed(void *owner)
{
    front *f = owner;
    f->has_waited_in_vain = false;
    if (broadcast_subscribers(f->iopub) == 0)
        abandon_prompt(f);
    else if (f->early_request && broadcast_reaches_all(f->iopub))
        admit_early_request(f);
}

static void on_shell(void *data, message *msg)
{
    front *f = data;
    if (f->has_waited_in_vain || broadcast_reaches_all(f->iopub)) {
        take_request(f, CHANNEL_SHELL, msg);
        return;
    }
    f->early_request = msg;
    channel_watch_pause(f->channels[CHANNEL_SHELL], true);
    uint64_t wait_ms = broadcast_subscribers(f->iopub) ? HANDSHAKE_WAIT_MS : SUBSCRIBER_WAIT_MS;
    uv_timer_start(&f->subscriber_wait, on_subscriber_wait_over, wait_ms, 0);
}

static void on_control(void *data, message *msg)
{
    take_request(data, CHANNEL_CONTROL, msg);
}

static void on_stdin(void *data, message *msg)
{
    front *f = data;
    f->awaits_input = false;
    take_request(f, CHANNEL_STDIN, msg);
}

static bool bind_channels(front *f, guest *g, const connection_info *info, fd_list *listeners,
                          error *err)
{
    static channel_message_fn *const receivers[CHANNEL_COUNT] = {
        [CHANNEL_SHELL] = on_shell, [CHANNEL_CONTROL] = on_control, [CHANNEL_STDIN] = on_stdin};
    f->iopub = broadcast_new(g, f->session, &listeners->fds[CHANNEL_IOPUB], on_subscribers_changed,
                             f, err);
    if (!f->iopub)
        return false;
    for (int kind = 0; kind < CHANNEL_COUNT; kind++) {
        if (kind == CHANNEL_IOPUB)
            continue;
        channel_options options = {.listen_fd = TAKE_FD(listeners->fds[kind]),
                                   .queue_limit = REPLY_QUEUE_LIMIT,
                                   .linger_ms = LINGER_MS};
        channel *bound =
            channel_bind(guest_transport(g, err), f->session, info, kind, &options, err);
        if (!bound)
            return false;
        f->channels[kind] = channel_watch_new(guest_loop(g), &bound, receivers[kind], f);
    }
    return true;
}

front *front_open(roster *r, context *ctx, const connection_info *info, fd_list *listeners,
                  error *err)
{
    static const attachment_handlers handlers = {on_context_message, close_front};
    guest *g = roster_guest(r);
    front *f = xalloc(sizeof *f);
    *f = (front){.context = ctx, .session = session_new(info->key), .open_handles = 2};
    uv_timer_init(guest_loop(g), &f->subscriber_wait);
    uv_timer_init(guest_loop(g), &f->prompt_retry);
    f->subscriber_wait.data = f->prompt_retry.data = f;
    f->attachment = attachment_new(ctx, &handlers, f);
    if (info->transport == TRANSPORT_TCP) {
        f->port_watch = roster_resource_watch(r);
        resource_watch_open_port(f->port_watch);
    }
    if (bind_channels(f, g, info, listeners, err))
        return f;
    close_front(f);
    return NULL;
}

static void on_holder_frame(void *owner, frame *unexpected)
{
    (void)unexpected;
    close_front(owner);
}

static void on_holder_close(void *owner, const error *why)
{
    (void)why;
    abandon_prompt(owner);
    close_front(owner);
}

void front_hold(front *f, peer **holder)
{
    static const peer_handlers handlers = {.on_frame = on_holder_frame,
                                           .on_close = on_holder_close};
    f->holder = TAKE(*holder);
    peer_set_handlers(f->holder, &handlers, f);
}
