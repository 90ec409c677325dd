#include "server/api/gateway/channels.h"

#include "base/alloc.h"
#include "ipc/peer.h"
#include "protocol/jupyter_link.h"
#include "server/http/websocket.h"
#include "server/sandboxes/call.h"

#define PROTOCOL_V1 "v1.kernel.websocket.jupyter.org"

enum { HIGH_WATER_BYTES = 256 * 1024 };

typedef struct {
    api_request *request; /* until the supervisor has answered */
    websocket *client;    /* from then on */
    peer *supervisor;
} channels;

static bool speaks_v1(const api_request *request)
{
    return http_header_has(request->http, "Sec-WebSocket-Protocol", PROTOCOL_V1);
}

static void end(channels *c, const error *why)
{
    websocket_status status =
        why->code == ERR_INVALID ? WEBSOCKET_BAD_MESSAGE : WEBSOCKET_GOING_AWAY;
    if (c->client)
        websocket_close(c->client, status, why->message);
    else if (c->request)
        api_fail(c->request, why);
    peer_finish(c->supervisor);
    free(c);
}

static void on_client_message(void *data, websocket_kind kind, span bytes)
{
    channels *c = data;
    peer_send(c->supervisor, kind == WEBSOCKET_TEXT ? FRAME_JSON : FRAME_DATA, bytes);
    if (peer_pending(c->supervisor) >= HIGH_WATER_BYTES)
        websocket_pause(c->client);
}

static void on_client_drain(void *data)
{
    channels *c = data;
    peer_resume(c->supervisor);
}

static void on_client_close(void *data)
{
    end(data, &(error){ERR_UNAVAILABLE, "the client has gone"});
}

static void accept_client(channels *c)
{
    static const websocket_events events = {on_client_message, on_client_drain, on_client_close};
    api_request *request = TAKE(c->request);
    c->client = websocket_accept(request->http, speaks_v1(request) ? PROTOCOL_V1 : NULL,
                                 MESSAGE_MAX_BYTES, &events, c);
    if (!c->client)
        on_client_close(c);
}

static void on_supervisor_frame(void *owner, frame *f)
{
    channels *c = owner;
    if (f->kind == FRAME_ERROR) {
        error why;
        frame_error(f, &why);
        end(c, &why);
    } else if (!c->client) {
        accept_client(c);
    } else {
        websocket_send(c->client, f->kind == FRAME_JSON ? WEBSOCKET_TEXT : WEBSOCKET_BINARY,
                       f->payload);
        if (websocket_full(c->client))
            peer_pause(c->supervisor);
    }
}

static void on_supervisor_drain(void *owner)
{
    channels *c = owner;
    if (c->client)
        websocket_resume(c->client);
}

static void on_supervisor_close(void *owner, const error *why)
{
    (void)why;
    end(owner,
        &(error){ERR_UNAVAILABLE, "the sandbox stopped, or this client fell too far behind"});
}

void gateway_open_channels(api_request *request, const char *context_id)
{
    static const peer_handlers handlers = {on_supervisor_frame, on_supervisor_drain,
                                           on_supervisor_close,
                                           .max_frame_len = JUPYTER_LINK_MAX_FRAME_BYTES};
    error err;
    int socket = sandbox_connect(request->sandbox, SANDBOX_SUPERVISOR, &err);
    if (socket < 0) {
        api_fail(request, &err);
        return;
    }
    channels *c = xalloc(sizeof *c);
    c->request = request;
    c->supervisor = peer_new(request->api->loop, socket, &handlers, c);
    AUTO_JSON json_t *call = json_pack("{s:s, s:s, s:s}", "op", OP_JUPYTER_LINK, "context_id",
                                       context_id, "framing", speaks_v1(request) ? "v1" : "legacy");
    peer_send_json(c->supervisor, FRAME_JSON, call);
}
