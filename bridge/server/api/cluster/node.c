/* Joins the router to the cluster beneath it. */
#include "base/alloc.h"
#include "server/api/cluster/private.h"
#include "server/cluster/members.h"
#include "server/cluster/templates.h"

static void announce(void *r, store_done done, void *data)
{
    broadcast_tell(r, NODE_ROUTE_CATCH_UP, done, data);
}

static void on_node_gone(void *data, const char *node)
{
    links_drop_node(((router *)data)->links, node);
}

static bool is_writing(void *data, const void *owner)
{
    const router *r = data;
    const http_request *http = NULL;
    while ((http = http_server_next_request(r->server, http)) &&
           (http_subject(http) != owner || strcmp(http_method(http), "GET") == 0))
        ;
    return http != NULL;
}

static void on_introduced(void *data, const error *err)
{
    (void)err;
    ((router *)data)->is_known = true;
}

/* The others must know of this node before it serves, or it would miss what they announce. */
static void introduce(void *data, const error *err)
{
    (void)err;
    broadcast_tell(data, NODE_ROUTE_RENEW, on_introduced, data);
}

router *router_new(api *a, cluster *c, http_server *server, listener bound, error *err)
{
    links *all = links_new(a->loop, c, server, bound, err);
    if (!all)
        return NULL;
    router *r = xalloc(sizeof *r);
    *r = (router){a, c, server, all, json_object(), json_object(), .gates = json_object()};
    cluster_hooks *hooks = cluster_get_hooks(c);
    hooks->router = r;
    hooks->announce = announce;
    hooks->on_node_gone = on_node_gone;
    hooks->is_writing = is_writing;
    hooks->connect_elsewhere = node_routes_connect;
    cluster_renew(c, introduce, r);
    return r;
}

bool router_is_ready(const router *r)
{
    return r->is_known && cluster_phase(r->cluster) == NODE_SERVING &&
           cluster_has_templates(r->cluster);
}

uint64_t router_count_forwarded(const router *r)
{
    return r->forwarded;
}
