/* What one node asks of another for itself, and the two routes that tell callers of the nodes. */
#include "base/alloc.h"
#include "ipc/unix_socket.h"
#include "server/api/cluster/private.h"
#include "server/api/proxy/tunnel.h"
#include "server/cluster/members.h"
#include "server/cluster/records.h"
#include "server/sandboxes/cluster/residence.h"
#include "server/sandboxes/lifecycle.h"

#include <fcntl.h>

static void reply_when_done(void *http, const error *err)
{
    if (err)
        http_reply_error(http, api_status(err), "%s", err->message);
    else
        http_reply_empty(http, 204);
}

typedef struct {
    http_request *http;
    sandbox *sandbox;
    sandbox_service service;
} stream_order;

/* The caller goes on with a call that the sandbox's processes were in the middle of. */
static void open_stream(void *data, json_t *result, const error *failure)
{
    static const byte_stream_handlers unset = {0};
    (void)result;
    AUTO_FREE stream_order *order = data;
    error err = {ERR_CONFLICT, "the sandbox's processes did not go on"};
    int socket = failure || sandbox_boots(order->sandbox) > 0
                     ? -1
                     : sandbox_connect(order->sandbox, order->service, &err);
    if (socket < 0) {
        reply_when_done(order->http, failure ?: &err);
        return;
    }
    byte_stream *stream = byte_stream_new(http_loop(order->http), socket, &unset, NULL);
    tunnel_start(order->http, &stream,
                 SPAN("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\n"
                      "Upgrade: websocket\r\n\r\n"));
}

static void serve_stream(router *r, http_request *http)
{
    error err;
    sandbox *s = registry_find(r->api->registry, http_param(http, "id"), &err);
    if (!s) {
        reply_when_done(http, &err);
        return;
    }
    stream_order *order = xalloc(sizeof *order);
    bool is_init = strcmp(http_param(http, "service"), "init") == 0;
    *order = (stream_order){http, s, is_init ? SANDBOX_INIT : SANDBOX_SUPERVISOR};
    lifecycle_ensure_running(s, open_stream, order);
}

void node_routes_serve(router *r, http_request *http)
{
    if (http_match(http, NODE_ROUTE_CATCH_UP))
        cluster_catch_up(r->cluster, reply_when_done, http);
    else if (http_match(http, NODE_ROUTE_RENEW))
        cluster_renew(r->cluster, reply_when_done, http);
    else if (http_match(http, NODE_ROUTE_STREAMS "{id}/{service}"))
        serve_stream(r, http);
    else
        http_reply_error(http, 404, "there is no route %s", http_path(http));
}

typedef struct {
    uv_loop_t *loop;
    int socket;
} stream_end;

static void join_streams(void *data, const node_answer *answer)
{
    AUTO_FREE stream_end *end = data;
    if (answer->socket >= 0)
        tunnel_join(end->loop, end->socket, answer->socket);
    else
        close(end->socket);
}

/* It goes through this node's own router, which finds the sandbox and waits for it. */
int node_routes_connect(void *data, const char *sandbox_id, int service, error *err)
{
    router *r = data;
    int ours, theirs;
    if (!unix_socket_pair(&ours, &theirs, err))
        return -1;
    fcntl(ours, F_SETFL, O_NONBLOCK);
    stream_end *end = xalloc(sizeof *end);
    *end = (stream_end){r->api->loop, theirs};
    AUTO_FREE char *target = xasprintf(NODE_ROUTE_STREAMS "%s/%s", sandbox_id,
                                       service == SANDBOX_INIT ? "init" : "supervisor");
    node_request request = {"GET", target, .upgrades = true,
                            .timeout_ms =
                                cluster_get_options(r->cluster)->drain_s * UINT64_C(1000)};
    node_call(r->api->loop, r->links, cluster_node_id(r->cluster), &request, join_streams, end);
    return ours;
}

static void show_readiness(api_request *request)
{
    const router *r = request->api->router;
    if (!r || router_is_ready(r))
        api_reply(request, 200, json_pack("{ss}", "status", "ok"));
    else
        api_refuse(request, ERR_OUTAGE, "this node is %s",
                   cluster_phase(r->cluster) == NODE_SERVING ? "starting" : "draining");
}

static void reply_with_nodes(api_request *request, const char *only)
{
    const cluster *c = request->api->router->cluster;
    json_t *views = json_array();
    const char *id;
    json_t *node;
    json_object_foreach ((json_t *)cluster_nodes(c), id, node) {
        if (only && strcmp(only, id) != 0)
            continue;
        json_array_append_new(
            views,
            json_pack("{ss sO sI sI sb}", "nodeID", id, "address", json_object_get(node, "address"),
                      "places", (json_int_t)json_get_integer(node, "places", 0), "placesTaken",
                      (json_int_t)json_get_integer(node, "taken", 0), "draining",
                      cluster_phase_of(c, id) != NODE_SERVING));
    }
    api_reply(request, 200, views);
}

static void on_owner_found(void *request, const char *id, const char *node, const error *err)
{
    if (err)
        api_fail(request, err);
    else if (!id)
        api_refuse(request, ERR_NOT_FOUND, "that sandbox was not found");
    else
        reply_with_nodes(request, node ?: "");
}

static void list_nodes(api_request *request)
{
    const char *id = http_query(request->http, "sandboxID");
    if (!request->api->router)
        api_refuse(request, ERR_UNSUPPORTED, "this bridge is not a node of a cluster");
    else if (!id)
        reply_with_nodes(request, NULL);
    else
        residence_find(request->api->registry,
                       json_pack("{so sb}", "id", json_from_text(span_of(id)), "claims", false),
                       on_owner_found, request);
}

static const api_route routes[] = {
    {"GET", "/ready", show_readiness, .access = ACCESS_PUBLIC},
    {"GET", "/nodes", list_nodes, .access = ACCESS_OPERATOR},
};

API_SURFACE(routes);
