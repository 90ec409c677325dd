/* One WebSocket client of a context. The server relays its messages, unread. */
#include "base/alloc.h"
#include "base/log.h"
#include "jupyter/replay_guard.h"
#include "supervisor/call.h"
#include "supervisor/context/attachment.h"
#include "supervisor/jupyter/backlog.h"
#include "supervisor/jupyter/framing.h"
#include "supervisor/jupyter/protocol.h"

#include <sodium.h>

typedef struct {
    attachment *attachment;
    peer *server; /* NULL once closed */
    framing style;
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
    attachment_free(TAKE(l->attachment));
    peer_free(TAKE(l->server));
    uv_close((uv_handle_t *)&l->lifetime, on_lifetime_over);
}

static void close_saying(client_link *l, const error *why)
{
    peer_send_error(l->server, why);
    peer_finish(TAKE(l->server));
    close_link(l);
}

static void on_message(void *owner, channel_kind kind, const message *msg, const message *request)
{
    (void)request;
    client_link *l = owner;
    if (backlog_is_too_long(peer_pending(l->server))) {
        log_warning("jupyter_client_dropped", "cause", "it stopped reading its WebSocket");
        close_link(l);
        return;
    }
    AUTO_BUFFER buffer framed = {0};
    bool is_binary;
    error err;
    if (framing_write(l->style, kind, msg, &framed, &is_binary, &err))
        peer_send(l->server, is_binary ? FRAME_DATA : FRAME_JSON, buffer_span(&framed));
    else
        log_warning("message_dropped", "channel", channel_name(kind), "cause", err.message);
}

static void on_context_closed(void *owner)
{
    close_saying(owner, &(error){ERR_NOT_FOUND, "the kernel was shut down"});
}

static bool is_replay(client_link *l, span bytes)
{
    /* A client that chose colliding messages would only lose its own. */
    static const uint8_t key[crypto_shorthash_KEYBYTES];
    uint64_t fingerprint;
    crypto_shorthash((uint8_t *)&fingerprint, (const uint8_t *)bytes.data, bytes.len, key);
    return !replay_guard_admit(&l->seen, fingerprint);
}

static void on_frame(void *owner, frame *f)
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
        attachment_send(l->attachment, kind, &msg);
}

static void on_close(void *owner, const error *why)
{
    (void)why;
    close_link(owner);
}

static void open_link(call *c)
{
    static const attachment_handlers from_context = {on_message, on_context_closed};
    static const peer_handlers from_server = {
        .on_frame = on_frame, .on_close = on_close, .max_frame_len = JUPYTER_LINK_MAX_FRAME_BYTES};
    error err;
    context *ctx = call_context(c, &err);
    if (!ctx) {
        call_fail(c, &err);
        return;
    }
    client_link *l = xalloc(sizeof *l);
    const char *style = json_get_string(call_request(c), "framing");
    l->style = style && strcmp(style, "v1") == 0 ? FRAMING_V1 : FRAMING_LEGACY;
    uv_timer_init(call_loop(c), &l->lifetime);
    l->lifetime.data = l;
    l->server = call_take_peer(c);
    peer_set_handlers(l->server, &from_server, l);
    peer_send_json(l->server, FRAME_JSON, NULL);
    l->attachment = attachment_new(ctx, &from_context, l);
}

SUPERVISOR_OP(OP_JUPYTER_LINK, open_link);
