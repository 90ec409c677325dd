/* What runs in a sandbox. None of these routes wakes one. */
#include "protocol/init.h"
#include "server/api/port_pass.h"
#include "server/api/relay.h"
#include "server/api/socket_relay.h"

enum { MAX_LISTED_PORTS = 256 };

/* E2B's process.Process/List has only the commands that it started. */
static void list_processes(api_request *request)
{
    static const relay_style style = {.service = SANDBOX_INIT};
    if (api_require_running(request))
        relay_start(request, &style, json_pack("{s:s}", "op", "activity"));
}

static void reply_with_ports(relay *r, frame *result)
{
    api_request *request = relay_request(r);
    AUTO_JSON json_t *answer = frame_json(result, NULL);
    const json_t *found = json_object_get(answer, "ports");
    bool listens[UINT16_MAX + 1] = {0};
    for (size_t i = 0; i < json_array_size(found); i++)
        listens[(uint16_t)json_integer_value(json_array_get(found, i))] = true;
    json_t *rows = json_array();
    for (int port = 1; port <= UINT16_MAX && json_array_size(rows) < MAX_LISTED_PORTS; port++) {
        if (listens[port])
            json_array_append_new(
                rows, json_pack("{si so so}", "port", port, "host",
                                json_sprintf("%d-%s.%s", port, sandbox_id(request->sandbox),
                                             request->api->domain),
                                "path", port_pass_path(request, port)));
    }
    api_reply(request, 200, rows);
}

static void list_ports(api_request *request)
{
    static const relay_style style = {.service = SANDBOX_INIT, .on_end = reply_with_ports};
    if (api_require_running(request))
        relay_start(request, &style, json_pack("{s:s}", "op", "ports"));
}

/* The row's detail is the method. */
static void open_process_socket(api_request *request)
{
    static const socket_style style = {SOCKET_PROTOCOL, .max_frame_len = INIT_MAX_REPLY_FRAME_LEN};
    if (!api_require_running(request))
        return;
    error err;
    int socket = sandbox_connect(request->sandbox, SANDBOX_INIT, &err);
    if (socket < 0) {
        api_fail(request, &err);
        return;
    }
    const char *method = request->route->detail;
    AUTO_JSON json_t *call = json_pack("{s:s+}", "op", "process.Process/", method);
    peer *init = peer_new(request->api->loop, socket, NULL, NULL);
    peer_send_json(init, FRAME_JSON, call);
    /* Every call has a message. This one has no use for it, and only a body. */
    if (strcmp(method, "StreamInput") == 0)
        peer_send(init, FRAME_DATA, SPAN(""));
    socket_relay_start(request, &style, init);
}

#define PROCESS_SOCKET(method)                                                                     \
    "GET", "/sandboxes/{sandbox}/sockets/process/" method, open_process_socket,                    \
        .access = ACCESS_SANDBOX_SOCKET, .body = BODY_STREAM, .detail = (method)

static const api_route process_routes[] = {
    {"GET", "/sandboxes/{sandbox}/processes", list_processes, .access = ACCESS_API_KEY},
    {"GET", "/sandboxes/{sandbox}/ports", list_ports, .access = ACCESS_API_KEY},
    {PROCESS_SOCKET("Start")},
    {PROCESS_SOCKET("Connect")},
    {PROCESS_SOCKET("StreamInput")},
};
API_SURFACE(process_routes);
