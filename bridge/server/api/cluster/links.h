/* Connections to the other nodes, which have proved who they are, and which are kept for reuse. */
#pragma once

#include "base/byte_stream.h"
#include "server/cluster/cluster.h"
#include "server/http/http.h"

typedef struct links links;
typedef struct node_link node_link;

/* Also gives `server` the connections that other nodes make to the listener, which it takes. */
links *links_new(uv_loop_t *loop, cluster *c, http_server *server, listener bound, error *err);

/* Lends a connection to a node of cluster_nodes. done may fire before this returns. */
typedef void (*link_lent)(void *data, node_link *l, const error *err);
void links_borrow(links *all, const char *node, link_lent done, void *data);

/* The borrower sets its handlers. It ends, as if closed, when the node loses its lease. */
byte_stream *node_link_stream(const node_link *l);
/* Has the request's socket cut off then too, if that is taken for a tunnel. */
void node_link_tie(const node_link *l, http_request *http);
/* A second descriptor for it, or -1. */
int node_link_duplicate(const node_link *l);

typedef enum {
    LINK_REUSABLE, /* a whole request and its whole answer have passed */
    LINK_SPENT,
    LINK_TAKEN, /* its stream has another owner now */
} link_ending;

void node_link_return(node_link *l, link_ending ending);

void links_drop_node(links *all, const char *node);
