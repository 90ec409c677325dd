/* What the files of this folder share. */
#pragma once

#include "server/api/api.h"
#include "server/api/cluster/node_call.h"
#include "server/api/cluster/router.h"

/* Routes that only other nodes can reach. */
#define NODE_ROUTE_START "/cluster/"
#define NODE_ROUTE_CATCH_UP NODE_ROUTE_START "catch-up"
#define NODE_ROUTE_RENEW NODE_ROUTE_START "renew"
#define NODE_ROUTE_STREAMS NODE_ROUTE_START "streams/"

/* Which requests must wait for a sandbox that is about to move. */
typedef enum { GATE_OPEN, GATE_CELLS, GATE_ALL } gate;

struct router {
    api *api;
    cluster *cluster;
    http_server *server;
    links *links;
    /* Guesses, which cost a hop if they are wrong. */
    json_t *owners;    /* nodes, by the id of a sandbox or a seat */
    json_t *sandboxes; /* ids, by a kernel's id or an order's key */
    json_t *gates;     /* by sandbox */
    struct screening *screening;
    struct token_search *tokens;
    struct drain *drain;
    bool is_known; /* to the other nodes */
    uint64_t forwarded;
};

/* broadcast.c */
/* Posts to that route of every other node, and waits a short while. It never fails. */
void broadcast_tell(router *r, const char *route, store_done done, void *data);
/* Makes the request of every node. done borrows the JSON of each that succeeded, as an array. If
 * any did not, `failure` is its answer, or has the status 0. */
typedef void (*broadcast_done)(void *data, json_t *results, const node_answer *failure);
void broadcast_ask(router *r, const node_request *request, broadcast_done done, void *data);
/* Answers the request with what all nodes answer, put together. */
void broadcast_reply(api_request *request);

/* node_routes.c */
void node_routes_serve(router *r, http_request *http);
int node_routes_connect(void *data, const char *sandbox_id, int service, error *err);

/* screening.c */
/* Says whether a sandbox is worth looking for. done may fire before this returns. */
typedef void (*screened)(void *data, bool may_exist, const error *err);
void screening_ask(router *r, const char *sandbox_id, screened done, void *data);

/* token_search.c */
/* Gives the id of the sandbox whose token has made the request's credential, or NULL. */
typedef void (*token_found)(void *data, const char *sandbox_id, const error *err);
void token_search(api_request *request, token_found done, void *data);
