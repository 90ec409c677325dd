#include "server/api/socket_relay.h"

#include "base/alloc.h"
#include "server/http/websocket.h"

enum { HIGH_WATER_BYTES = 256 * 1024 };

typedef struct {
    const socket_style *style;
    websocket *client; /* NULL if the handshake was bad */
    peer_handlers handlers;
    peer *sandbox;
} socket_relay;

static void end(socket_relay *r, const error *why)
{
    websocket_status status = why->code == ERR_NONE      ? WEBSOCKET_NORMAL
                              : why->code == ERR_INVALID ? WEBSOCKET_BAD_MESSAGE
                                                         : WEBSOCKET_GOING_AWAY;
    if (r->client)
        websocket_close(r->client, status, why->message);
    peer_finish(r->sandbox);
    free(r);
}

static void on_client_message(void *data, websocket_kind kind, span bytes)
{
    socket_relay *r = data;
    if (r->style->only_sends)
        return;
    peer_send(r->sandbox, kind == WEBSOCKET_TEXT ? FRAME_JSON : FRAME_DATA, bytes);
    if (peer_pending(r->sandbox) >= HIGH_WATER_BYTES)
        websocket_pause(r->client);
}

static void on_client_drain(void *data)
{
    socket_relay *r = data;
    peer_resume(r->sandbox);
}

static void on_client_close(void *data)
{
    end(data, &(error){ERR_UNAVAILABLE, "the client has gone"});
}

static void on_sandbox_frame(void *owner, frame *f)
{
    socket_relay *r = owner;
    error why = {0};
    if (f->kind == FRAME_ERROR) {
        frame_error(f, &why);
        end(r, &why);
    } else if (f->kind == FRAME_END) {
        end(r, &why);
    } else {
        websocket_send(r->client, f->kind == FRAME_JSON ? WEBSOCKET_TEXT : WEBSOCKET_BINARY,
                       f->payload);
        if (websocket_full(r->client))
            peer_pause(r->sandbox);
    }
}

static void on_sandbox_drain(void *owner)
{
    socket_relay *r = owner;
    websocket_resume(r->client);
}

static void on_sandbox_close(void *owner, const error *why)
{
    (void)why;
    end(owner,
        &(error){ERR_UNAVAILABLE, "the sandbox stopped, or this client fell too far behind"});
}

void socket_relay_start(api_request *request, const socket_style *style, peer *connection)
{
    static const websocket_events events = {on_client_message, on_client_drain, on_client_close};
    socket_relay *r = xalloc(sizeof *r);
    *r = (socket_relay){style,
                        .handlers = {on_sandbox_frame, on_sandbox_drain, on_sandbox_close,
                                     .max_frame_len = style->max_frame_len},
                        .sandbox = connection};
    peer_set_handlers(connection, &r->handlers, r);
    bool is_offered = http_header_has(request->http, "Sec-WebSocket-Protocol", style->protocol);
    r->client = websocket_accept(request->http, is_offered ? style->protocol : NULL,
                                 style->max_message_bytes ?: API_DEFAULT_MAX_BODY, &events, r);
    if (!r->client)
        on_client_close(r);
}
