#include "server/api/cluster/links.h"

#include "base/alloc.h"
#include "base/log.h"
#include "ipc/peer.h"
#include "protocol/cluster.h"
#include "server/cluster/members.h"
#include "server/http/bounds.h"

#include <fcntl.h>
#include <sys/queue.h>

/* The other end must never be the one that closes an idle connection, just as it is used. */
enum { MAX_IDLE_MS = HTTP_IDLE_TIMEOUT_MS / 2, MAX_IDLE_PER_NODE = 16 };

typedef LIST_HEAD(link_list, node_link) link_list;

/* It is a tag for HTTP requests, and so is never freed. */
typedef struct {
    links *all;
    link_list idle, busy;
    size_t idle_count;
} neighbour;

struct node_link {
    LIST_ENTRY(node_link) entry;
    neighbour *to;
    int socket; /* the stream's */
    byte_stream *stream;
    uint64_t idle_since_ms;
};

struct links {
    uv_loop_t *loop;
    cluster *cluster;
    http_server *server;
    json_t *neighbours; /* their addresses in memory, by node */
    peer *doorway;
};

static void on_arrival(void *owner, frame *f)
{
    const links *all = owner;
    if (f->kind == FRAME_JSON && f->fds.count == 1)
        http_server_adopt(all->server, TAKE_FD(f->fds.fds[0]));
}

static void on_doorway_closed(void *owner, const error *why)
{
    (void)owner;
    log_error("nodes_not_accepted", "cause", why->message);
    _exit(EXIT_FAILURE);
}

links *links_new(uv_loop_t *loop, cluster *c, http_server *server, listener bound, error *err)
{
    static const peer_handlers handlers = {on_arrival, .on_close = on_doorway_closed,
                                           .accepts_fds = true};
    AUTO_FD int listening = bound.fd;
    AUTO_FD int channel = cluster_connect(c, err);
    json_t *request = json_pack("{ss ss}", "op", CLUSTER_ACCEPT, "node", cluster_node_id(c));
    if (!cluster_channel_send(channel, request, listening, err))
        return NULL;
    links *all = xalloc(sizeof *all);
    *all =
        (links){loop, c, server, json_object(), peer_new(loop, TAKE_FD(channel), &handlers, all)};
    return all;
}

static neighbour *neighbour_of(links *all, const char *node)
{
    neighbour *n = (neighbour *)(intptr_t)json_get_integer(all->neighbours, node, 0); // NOLINT
    if (n)
        return n;
    n = xalloc(sizeof *n);
    n->all = all;
    json_object_set_new(all->neighbours, node, json_integer((intptr_t)n));
    return n;
}

static void close_idle(void *owner)
{
    node_link *l = owner;
    l->to->idle_count--;
    node_link_return(l, LINK_SPENT);
}

static void on_idle_data(void *owner, span bytes)
{
    (void)bytes;
    close_idle(owner);
}

void node_link_return(node_link *l, link_ending ending)
{
    static const byte_stream_handlers idle = {on_idle_data, .on_end = close_idle};
    LIST_REMOVE(l, entry);
    if (ending != LINK_REUSABLE || l->to->idle_count == MAX_IDLE_PER_NODE) {
        if (ending != LINK_TAKEN)
            byte_stream_free(l->stream);
        free(l);
        return;
    }
    LIST_INSERT_HEAD(&l->to->idle, l, entry);
    l->to->idle_count++;
    l->idle_since_ms = uv_now(l->to->all->loop);
    byte_stream_set_handlers(l->stream, &idle, l);
    byte_stream_resume(l->stream);
}

typedef struct {
    neighbour *to;
    char node[CLUSTER_NODE_ID_SIZE];
    peer *helper;
    link_lent done;
    void *data;
} dialling;

static void on_dial_failed(void *owner, const error *why)
{
    AUTO_FREE dialling *d = owner;
    peer_free(d->helper);
    d->done(d->data, NULL, why);
}

static void on_dialled(void *owner, frame *f)
{
    static const byte_stream_handlers unset = {0};
    dialling *d = owner;
    error err = {ERR_OUTAGE, "the node has gone; try again shortly"};
    AUTO_JSON json_t *result = frame_json(f, &err);
    if (!result || f->fds.count != 1 ||
        !json_object_get(cluster_nodes(d->to->all->cluster), d->node)) {
        on_dial_failed(d, &err);
        return;
    }
    node_link *l = xalloc(sizeof *l);
    *l = (node_link){.to = d->to, .socket = TAKE_FD(f->fds.fds[0])};
    l->stream = byte_stream_new(d->to->all->loop, l->socket, &unset, NULL);
    LIST_INSERT_HEAD(&d->to->busy, l, entry);
    peer_free(d->helper);
    d->done(d->data, l, NULL);
    free(d);
}

static void dial(links *all, const char *node, link_lent done, void *data)
{
    static const peer_handlers handlers = {on_dialled, .on_close = on_dial_failed,
                                           .accepts_fds = true};
    const char *address =
        json_get_string(json_object_get(cluster_nodes(all->cluster), node), "address");
    error err = {ERR_OUTAGE, "the node has gone; try again shortly"};
    int channel = address ? cluster_connect(all->cluster, &err) : -1;
    if (channel < 0) {
        done(data, NULL, &err);
        return;
    }
    dialling *d = xalloc(sizeof *d);
    *d = (dialling){neighbour_of(all, node), .helper = peer_new(all->loop, channel, &handlers, d),
                    .done = done, .data = data};
    snprintf(d->node, sizeof d->node, "%s", node);
    AUTO_JSON json_t *request =
        json_pack("{ss ss ss}", "op", CLUSTER_DIAL, "node", node, "address", address);
    peer_send_json(d->helper, FRAME_JSON, request);
}

void links_borrow(links *all, const char *node, link_lent done, void *data)
{
    neighbour *n = neighbour_of(all, node);
    node_link *l;
    while ((l = LIST_FIRST(&n->idle)) && l->idle_since_ms + MAX_IDLE_MS < uv_now(all->loop))
        close_idle(l);
    if (!l) {
        dial(all, node, done, data);
        return;
    }
    n->idle_count--;
    LIST_REMOVE(l, entry);
    LIST_INSERT_HEAD(&n->busy, l, entry);
    done(data, l, NULL);
}

byte_stream *node_link_stream(const node_link *l)
{
    return l->stream;
}

void node_link_tie(const node_link *l, http_request *http)
{
    http_set_tag(http, l->to);
}

int node_link_duplicate(const node_link *l)
{
    return fcntl(l->socket, F_DUPFD_CLOEXEC, 0);
}

/* A link that is cut says nothing, so its borrowers would wait for ever. */
void links_drop_node(links *all, const char *node)
{
    neighbour *n = neighbour_of(all, node);
    node_link *l;
    while ((l = LIST_FIRST(&n->idle)))
        close_idle(l);
    LIST_FOREACH (l, &n->busy, entry)
        shutdown(l->socket, SHUT_RDWR);
    http_server_drop_tagged(all->server, n);
}
