/* A request on its way to the node that will answer it: waiting, failing, and being passed on. */
#pragma once

#include "server/api/cluster/destination.h"
#include "server/api/cluster/private.h"

typedef struct journey journey;

struct journey {
    router *router;
    http_request *http;
    void (*advance)(journey *j); /* after a wait */
    void (*head_here)(http_request *http, void *a);
    api_request *request; /* NULL while only the head is known */
    void (*here)(void *request);
    bool has_body; /* it has been read */
    destination to;
    unsigned hops;
    bool is_last_hop;
    bool is_by_body; /* another node has routed its head, and found that its body leads here */
    bool may_guess;
    bool has_sought_alias;
    bool has_come_home; /* once: the database has named this node */
    json_t *alias;      /* in router->sandboxes, of the kernel or the order */
    json_t *home;       /* the id by which it is being passed on, or NULL */
    char node[CLUSTER_NODE_ID_SIZE];
    node_link *link;
    uv_timer_t *timer;
    uint64_t wait_ms;
    uint64_t deadline_ms;
};

journey *journey_new(router *r, http_request *http, void (*advance)(journey *j));
/* For one whose request this node goes on with. */
void journey_free(journey *j);

/* Each of these four takes the journey, and frees it when its request is finished. */

void journey_fail(journey *j, const error *err);
/* Advances it again in a moment, unless it has waited too long for `what`. */
void journey_wait(journey *j, const char *what);
/* Consumes `home`, the id of what that node is thought to have; it may be NULL. */
void journey_forward(journey *j, const char *node, json_t *home);
/* For what this node may not take, since it is draining. */
void journey_forward_to_any(journey *j, json_t *home);

bool journey_is_own_node(const journey *j, const char *node);
/* Adds to one of the router's tables of guesses, which stay bounded. key may be NULL. */
void journey_remember(json_t *guesses, const char *key, const char *value);
