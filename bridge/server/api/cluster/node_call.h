/* Requests that one node makes of others, and whose answers it reads itself. */
#pragma once

#include "server/api/cluster/links.h"

/* In PROXY_HOPS_HEADER, for a request that the receiver is to answer for itself alone. */
#define HOPS_END "end"

/* Whether a node has made the request for itself, and has not only passed on a caller's. */
bool node_call_is_own(const http_request *http);

typedef struct {
    const char *method;
    const char *target;
    const http_request *on_behalf_of; /* whose headers it has, or NULL */
    span body;
    bool upgrades; /* and so may be passed on */
    uint64_t timeout_ms;
} node_request;

typedef struct {
    int status; /* 0 if there was no whole answer */
    span body;
    int socket; /* after a 101, for the callback to take; else -1 */
} node_answer;

/* done fires exactly once, from the loop. The request is borrowed only for this call. */
typedef void (*node_answered)(void *data, const node_answer *answer);
void node_call(uv_loop_t *loop, links *all, const char *node, const node_request *request,
               node_answered done, void *data);
