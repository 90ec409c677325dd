/* The one way in which Jupyter clients attach to a context. See protocol/jupyter_link.h. */
#include "protocol/jupyter_link.h"
#include "base/alloc.h"
#include "base/log.h"
#include "jupyter/backlog.h"
#include "jupyter/replay_guard.h"
#include "jupyter/routed.h"
#include "supervisor/call.h"
#include "supervisor/ops/jupyter_framing.h"

#include <sodium.h>

enum { MAX_EVENT_BYTES = 4096 };

typedef struct {
    context *context;
    attachment *attachment;
    peer *caller; /* NULL once closed */
    bool is_held;
    bool awaits_input;
    bool misses_iopub;
    framing style; /* of a WebSocket */
    replay_guard seen;
    uv_timer_t lifetime; /* closing it frees the link, on a later turn */
} client_link;

static void on_lifetime_over(uv_handle_t *lifetime)
{
    client_link *l = lifetime->data;
    replay_guard_release(&l->seen);
    free(l);
}

static void close_link(client_link *l)
{
    context_detach(l->context, TAKE(l->attachment));
    peer_free(TAKE(l->caller));
    uv_close((uv_handle_t *)&l->lifetime, on_lifetime_over);
}

static void close_saying(client_link *l, const error *why)
{
    peer_send_error(l->caller, why);
    peer_finish(TAKE(l->caller));
    close_link(l);
}

static void on_context_closed(void *owner)
{
    close_saying(owner, &(error){ERR_NOT_FOUND, "the kernel was shut down"});
}

static void on_close(void *owner, const error *why)
{
    (void)why;
    close_link(owner);
}

static void take_request(client_link *l, channel_kind kind, message **msg)
{
    if (!l->is_held || !message_is(*msg, "shutdown_request")) {
        submission_from_client(l->context, l->attachment, kind, msg);
        return;
    }
    AUTO_JSON json_t *content = attachment_confirm_shutdown(l->attachment, kind, *msg);
    if (l->caller)
        peer_send_json(l->caller, FRAME_END, content);
}

/* A WebSocket client, whose messages the server relays unread. */

static void send_to_websocket(void *owner, channel_kind kind, const message *msg,
                              const message *request)
{
    (void)request;
    client_link *l = owner;
    if (backlog_is_too_long(peer_pending(l->caller))) {
        log_warning("jupyter_client_dropped", "cause", "it stopped reading its WebSocket");
        close_link(l);
        return;
    }
    AUTO_BUFFER buffer framed = {0};
    bool is_binary;
    error err;
    if (framing_write(l->style, kind, msg, &framed, &is_binary, &err))
        peer_send(l->caller, is_binary ? FRAME_DATA : FRAME_JSON, buffer_span(&framed));
    else
        log_warning("message_dropped", "channel", channel_name(kind), "cause", err.message);
}

static bool is_replay(client_link *l, span bytes)
{
    /* A client that chose colliding messages would only lose its own. */
    static const uint8_t key[crypto_shorthash_KEYBYTES];
    uint64_t fingerprint;
    crypto_shorthash((uint8_t *)&fingerprint, (const uint8_t *)bytes.data, bytes.len, key);
    return !replay_guard_admit(&l->seen, fingerprint);
}

static void on_websocket_frame(void *owner, frame *f)
{
    client_link *l = owner;
    channel_kind kind;
    error err;
    AUTO_MESSAGE message *msg =
        framing_read(l->style, f->kind == FRAME_DATA, f->payload, &kind, &err);
    if (!msg)
        close_saying(l, &err);
    else if (is_replay(l, f->payload))
        log_warning("message_dropped", "channel", channel_name(kind), "cause", "it is a replay");
    else
        take_request(l, kind, &msg);
}

/* ZeroMQ clients, whose messages cellbridge-zeromq has checked for forgery and replay. */

/* Closing would end the connection file for good, so output is left out first. */
static bool has_room(client_link *l, channel_kind kind)
{
    size_t pending = peer_pending(l->caller);
    if (kind != CHANNEL_IOPUB) {
        if (pending > 2 * (size_t)BACKLOG_MAX_BYTES)
            close_link(l);
        return l->caller != NULL;
    }
    bool is_behind = backlog_is_too_long(pending);
    if (!TAKE_VALUE(l->misses_iopub, is_behind) && is_behind) {
        log_warning("jupyter_client_dropped", "cause", "its link fell too far behind");
        peer_send(l->caller, FRAME_JSON, SPAN("{\"event\":\"iopub_overflow\"}"));
    }
    return !is_behind;
}

static void send_routed(void *owner, channel_kind kind, const message *msg, const message *request)
{
    client_link *l = owner;
    if (!has_room(l, kind))
        return;
    if (kind == CHANNEL_STDIN || message_is(msg, "execute_reply"))
        l->awaits_input = kind == CHANNEL_STDIN;
    message_parts parts = *message_get_parts(msg);
    parts.routes = request ? message_get_parts(request)->routes : NULL;
    parts.route_count = request ? message_get_parts(request)->route_count : 0;
    AUTO_BUFFER buffer head = {0};
    routed_write_head(kind, &parts, &head);
    peer_send_joined(l->caller, FRAME_DATA, buffer_span(&head), parts.content);
}

static void note_event(client_link *l, const frame *f)
{
    AUTO_JSON json_t *said = f->payload.len <= MAX_EVENT_BYTES ? frame_json(f, NULL) : NULL;
    const char *event = json_get_string(said, "event") ?: "";
    const char *cause = json_get_string(said, "cause");
    if (strcmp(event, "message_dropped") == 0)
        log_warning(event, "channel", json_get_string(said, "channel"), "cause", cause);
    else if (strcmp(event, "jupyter_client_dropped") == 0)
        log_warning(event, "cause", cause);
    /* The cell may have ended meanwhile, and the next one is somebody else's. */
    else if (strcmp(event, "prompt_abandoned") == 0 && TAKE_VALUE(l->awaits_input, false))
        queue_interrupt(l->context);
}

static void on_routed_frame(void *owner, frame *f)
{
    client_link *l = owner;
    if (f->kind != FRAME_DATA) {
        note_event(l, f);
        return;
    }
    channel_kind kind;
    message_parts parts;
    error err;
    AUTO_FREE span *pieces = routed_read(f->payload, &kind, &parts, &err);
    AUTO_MESSAGE message *msg = pieces ? message_new(&parts, &err) : NULL;
    if (msg)
        take_request(l, kind, &msg);
    else
        close_saying(l, &err);
}

static void open_link(call *c)
{
    static const struct link_handlers {
        attachment_handlers from_context;
        peer_handlers from_caller;
    } websocket = {{send_to_websocket, on_context_closed},
                   {on_websocket_frame, NULL, on_close,
                    .max_frame_len = JUPYTER_LINK_MAX_FRAME_BYTES}},
      routed = {{send_routed, on_context_closed},
                {on_routed_frame, NULL, on_close, .max_frame_len = JUPYTER_LINK_MAX_FRAME_BYTES}};
    error err;
    context *ctx = call_context(c, &err);
    if (!ctx) {
        call_fail(c, &err);
        return;
    }
    const char *style = json_get_string(call_request(c), "framing") ?: "legacy";
    const struct link_handlers *handlers = strcmp(style, "routed") == 0 ? &routed : &websocket;
    client_link *l = xalloc(sizeof *l);
    *l = (client_link){.context = ctx,
                       .is_held = json_is_true(json_object_get(call_request(c), "held")),
                       .style = strcmp(style, "v1") == 0 ? FRAMING_V1 : FRAMING_LEGACY};
    uv_timer_init(call_loop(c), &l->lifetime);
    l->lifetime.data = l;
    l->caller = call_take_peer(c);
    peer_widen(l->caller);
    peer_set_handlers(l->caller, &handlers->from_caller, l);
    AUTO_JSON json_t *attached = json_pack("{ss}", "context_id", context_id(ctx));
    peer_send_json(l->caller, FRAME_JSON, attached);
    l->attachment = attachment_new(ctx, &handlers->from_context, l);
}

SUPERVISOR_OP(OP_JUPYTER_LINK, open_link);
