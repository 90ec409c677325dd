/* Takes each request to the node that can answer it, which checks its credentials itself. */
#pragma once

#include "server/api/api.h"

typedef struct router router;

/* Takes the listener for other nodes. It lasts until the process exits. */
router *router_new(api *a, struct cluster *c, http_server *server, listener bound, error *err);

/* Each of these finishes the request, or calls `here` for this node to go on with it, possibly
 * before it returns. */

/* For a new request, by what its head names. */
void router_route(router *r, http_request *http, void (*here)(http_request *http, void *a));
/* For one that is authorised, and whose body has been read unless it is a stream. */
void router_route_further(api_request *request, void (*here)(void *request));
/* For one whose credential names no sandbox, and opens none on this node. */
void router_route_by_token(api_request *request, void (*here)(void *request));

/* Whether a request's end may be that of a drained node that passed it on, and not its caller's. */
bool router_may_have_dropped(const router *r, const http_request *http);

/* Whether it should be sent new callers. */
bool router_is_ready(const router *r);
uint64_t router_count_forwarded(const router *r);

/* Moves all sandboxes away, and calls done once the process can exit, or when time is up. A second
 * call does nothing. */
void router_drain(router *r, void (*done)(void *data, bool is_whole), void *data);
