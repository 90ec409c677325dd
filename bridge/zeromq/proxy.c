#include "zeromq/proxy.h"

#include "base/alloc.h"
#include "base/byte_stream.h"
#include "base/log.h"
#include "ipc/peer.h"
#include "jupyter/channel_watch.h"
#include "jupyter/routed.h"
#include "protocol/jupyter_link.h"
#include "protocol/zeromq.h"

/* A client's sockets connect one by one, and libzmq retries each at its own pace of 100-200 ms. */
enum {
    SUBSCRIBER_WAIT_MS = 400,
    HANDSHAKE_WAIT_MS = 3000, /* for one that has connected, and so is sure to come */
    PROMPT_RETRY_MS = 20,
    PROMPT_MAX_TRIES = 250,
    REPLY_QUEUE_LIMIT = 10000,
    LINGER_MS = 1000,
    LINK_HIGH_WATER_BYTES = 256 * 1024,
};

struct proxy {
    uv_loop_t *loop;
    peer *link;
    peer *owner;
    byte_stream *log;
    transport *transport;
    channel_watch *channels[CHANNEL_COUNT];
    iopub *iopub;

    /* A shell request that came before its sender had subscribed, and would miss its output. */
    message *early_request;
    bool has_waited_in_vain;
    uv_timer_t subscriber_wait;

    /* An input_request whose client's stdin socket has not connected yet. */
    message *unsent_prompt;
    int prompt_tries;
    bool awaits_input;
    uv_timer_t prompt_retry;
};

/* From the context to the clients. */

static bool send_on(proxy *p, channel_kind kind, const message *msg, error *err)
{
    return channel_send(channel_watch_sender(p->channels[kind]), message_get_parts(msg), err);
}

/* Nobody is left to answer, and other callers' cells wait behind this one. */
static void abandon_prompt(proxy *p)
{
    if (TAKE_VALUE(p->awaits_input, false))
        peer_send(p->link, FRAME_JSON, SPAN("{\"event\":\"prompt_abandoned\"}"));
}

static void send_prompt(uv_timer_t *prompt_retry)
{
    proxy *p = prompt_retry->data;
    if (p->awaits_input && !send_on(p, CHANNEL_STDIN, p->unsent_prompt, NULL)) {
        if (++p->prompt_tries < PROMPT_MAX_TRIES)
            return;
        abandon_prompt(p);
    }
    message_release(&p->unsent_prompt);
    uv_timer_stop(prompt_retry);
}

static void begin_prompt(proxy *p, const message *prompt)
{
    message_free(p->unsent_prompt);
    p->unsent_prompt = message_new(message_get_parts(prompt), NULL);
    p->awaits_input = p->unsent_prompt != NULL;
    p->prompt_tries = 0;
    uv_timer_start(&p->prompt_retry, send_prompt, 0, PROMPT_RETRY_MS);
}

static bool pass_to_clients(proxy *p, span bytes, error *err)
{
    channel_kind kind;
    message_parts parts;
    AUTO_FREE span *pieces = routed_read(bytes, &kind, &parts, err);
    AUTO_MESSAGE message *msg = pieces ? message_wrap(&parts, NULL, NULL, err) : NULL;
    if (!msg)
        return false;
    if (kind == CHANNEL_IOPUB)
        return iopub_send(p->iopub, msg, err);
    if (kind == CHANNEL_STDIN) {
        begin_prompt(p, msg);
        return true;
    }
    if (message_is(msg, "execute_reply"))
        p->awaits_input = false;
    return send_on(p, kind, msg, err) || err->code == ERR_NOT_FOUND;
}

/* The owner may be root, and gets one bit of what the sandbox said. */
static void report_shutdown(proxy *p, const frame *f)
{
    AUTO_JSON json_t *said = f->payload.len <= ZEROMQ_MAX_JSON_BYTES ? frame_json(f, NULL) : NULL;
    AUTO_JSON json_t *report =
        json_pack("{s:b}", "restart", json_is_true(json_object_get(said, "restart")));
    peer_send_json(p->owner, FRAME_END, report);
}

static void on_link_frame(void *owner, frame *f)
{
    proxy *p = owner;
    error err;
    switch (f->kind) {
    case FRAME_DATA:
        if (!pass_to_clients(p, f->payload, &err))
            log_warning("message_dropped", "cause", err.message);
        break;
    case FRAME_JSON:
        iopub_disconnect_all(p->iopub);
        break;
    case FRAME_END:
        report_shutdown(p, f);
        break;
    case FRAME_ERROR:
        uv_stop(p->loop);
        break;
    }
}

/* From the clients to the context. */

static void pass_to_context(proxy *p, channel_kind kind, message *received)
{
    AUTO_MESSAGE message *msg = received;
    AUTO_BUFFER buffer head = {0};
    routed_write_head(kind, message_get_parts(msg), &head);
    peer_send_joined(p->link, FRAME_DATA, buffer_span(&head), message_get_parts(msg)->content);
}

static bool link_is_full(const proxy *p)
{
    return peer_pending(p->link) > LINK_HIGH_WATER_BYTES;
}

static void pace_shell(void *owner)
{
    proxy *p = owner;
    channel_watch_pause(p->channels[CHANNEL_SHELL], p->early_request || link_is_full(p));
}

static void admit_early_request(proxy *p)
{
    uv_timer_stop(&p->subscriber_wait);
    pass_to_context(p, CHANNEL_SHELL, TAKE(p->early_request));
    pace_shell(p);
}

static void on_subscriber_wait_over(uv_timer_t *subscriber_wait)
{
    proxy *p = subscriber_wait->data;
    p->has_waited_in_vain = true;
    admit_early_request(p);
}

static void on_subscribers_changed(void *owner)
{
    proxy *p = owner;
    p->has_waited_in_vain = false;
    if (iopub_subscribers(p->iopub) == 0)
        abandon_prompt(p);
    else if (p->early_request && iopub_reaches_all(p->iopub))
        admit_early_request(p);
}

static void on_shell(void *data, message *msg)
{
    proxy *p = data;
    if (p->has_waited_in_vain || iopub_reaches_all(p->iopub)) {
        pass_to_context(p, CHANNEL_SHELL, msg);
    } else {
        p->early_request = msg;
        uint64_t wait_ms = iopub_subscribers(p->iopub) ? HANDSHAKE_WAIT_MS : SUBSCRIBER_WAIT_MS;
        uv_timer_start(&p->subscriber_wait, on_subscriber_wait_over, wait_ms, 0);
    }
    if (p->early_request || link_is_full(p))
        pace_shell(p);
}

static void on_control(void *data, message *msg)
{
    pass_to_context(data, CHANNEL_CONTROL, msg);
}

static void on_stdin(void *data, message *msg)
{
    proxy *p = data;
    p->awaits_input = false;
    pass_to_context(p, CHANNEL_STDIN, msg);
}

static void on_log_line(void *owner, span line)
{
    proxy *p = owner;
    if (!link_is_full(p))
        peer_send(p->link, FRAME_JSON, line);
}

/* Beginning and ending. */

static void stop(void *owner)
{
    proxy *p = owner;
    uv_stop(p->loop);
}

static void on_close(void *owner, const error *why)
{
    (void)why;
    stop(owner);
}

static void on_owner_frame(void *owner, frame *unexpected)
{
    (void)unexpected;
    stop(owner);
}

/* Each line is a packet, and one that finds no room is lost. */
static bool capture_log(proxy *p, error *err)
{
    static const byte_stream_handlers handlers = {.on_data = on_log_line, .on_end = stop};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0 ||
        dup2(ends[1], STDERR_FILENO) < 0)
        return error_errno(err, errno, "open the log");
    close(ends[1]);
    p->log = byte_stream_new(p->loop, ends[0], &handlers, p);
    return true;
}

static bool bind_channels(proxy *p, const connection_info *info, iopub_endpoint endpoint,
                          error *err)
{
    static channel_message_fn *const receivers[CHANNEL_COUNT] = {
        [CHANNEL_SHELL] = on_shell, [CHANNEL_CONTROL] = on_control, [CHANNEL_STDIN] = on_stdin};
    session *keyed = session_new(info->key);
    for (int kind = 0; kind < CHANNEL_COUNT; kind++) {
        channel_options options = {.listen_fd = ZEROMQ_FIRST_LISTENER_FD + kind,
                                   .queue_limit = REPLY_QUEUE_LIMIT,
                                   .linger_ms = LINGER_MS};
        channel *bound = kind == CHANNEL_IOPUB
                             ? iopub_endpoint_bind(endpoint, p->transport, keyed, info, err)
                             : channel_bind(p->transport, keyed, info, kind, &options, err);
        if (!bound)
            return false;
        p->channels[kind] = channel_watch_new(p->loop, &bound, receivers[kind], p);
    }
    p->iopub = iopub_new(p->loop, ZEROMQ_FIRST_LISTENER_FD + CHANNEL_IOPUB, endpoint,
                         p->channels[CHANNEL_IOPUB], on_subscribers_changed, p);
    return true;
}

proxy *proxy_new(uv_loop_t *loop, const connection_info *info, iopub_endpoint endpoint, error *err)
{
    static const peer_handlers from_link = {on_link_frame, pace_shell, on_close,
                                            .max_frame_len = JUPYTER_LINK_MAX_FRAME_BYTES};
    static const peer_handlers from_owner = {.on_frame = on_owner_frame, .on_close = on_close};
    proxy *p = xalloc(sizeof *p);
    *p = (proxy){.loop = loop, .transport = transport_new(err)};
    uv_timer_init(loop, &p->subscriber_wait);
    uv_timer_init(loop, &p->prompt_retry);
    p->subscriber_wait.data = p->prompt_retry.data = p;
    p->link = peer_new(loop, ZEROMQ_LINK_FD, &from_link, p);
    p->owner = peer_new(loop, ZEROMQ_OWNER_FD, &from_owner, p);
    return p->transport && capture_log(p, err) && bind_channels(p, info, endpoint, err) ? p : NULL;
}

void proxy_close(proxy *p)
{
    peer_free(p->link);
    close(ZEROMQ_FIRST_LISTENER_FD + CHANNEL_IOPUB);
    for (int kind = 0; kind < CHANNEL_COUNT; kind++)
        channel_watch_free(p->channels[kind]);
    transport_free(p->transport);
}
