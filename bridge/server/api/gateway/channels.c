#include "server/api/gateway/channels.h"

#include "protocol/jupyter_link.h"
#include "server/api/socket_relay.h"
#include "server/api/stream_call.h"
#include "server/sandboxes/call.h"

#define PROTOCOL_V1 "v1.kernel.websocket.jupyter.org"

static void on_attached(void *owner, int socket, const json_t *answer)
{
    (void)answer;
    static const socket_style style = {PROTOCOL_V1, .max_message_bytes = MESSAGE_MAX_BYTES,
                                       .max_frame_len = JUPYTER_LINK_MAX_FRAME_BYTES};
    api_request *request = owner;
    socket_relay_start(request, &style, peer_new(request->api->loop, socket, NULL, NULL));
}

void gateway_open_channels(api_request *request, const char *context_id)
{
    static const stream_call_handlers handlers = {on_attached, stream_call_fail_request};
    error err;
    int socket = sandbox_connect(request->sandbox, SANDBOX_SUPERVISOR, &err);
    if (socket < 0) {
        api_fail(request, &err);
        return;
    }
    bool speaks_v1 = http_header_has(request->http, "Sec-WebSocket-Protocol", PROTOCOL_V1);
    AUTO_JSON json_t *call = json_pack("{s:s, s:s, s:s}", "op", OP_JUPYTER_LINK, "context_id",
                                       context_id, "framing", speaks_v1 ? "v1" : "legacy");
    stream_call_start(request->api->loop, socket, call, &handlers, request);
}
