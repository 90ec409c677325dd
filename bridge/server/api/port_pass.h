/* A browser cannot send a sandbox's traffic token, so it gets a pass: for one port, for some hours,
 * and for as long as the key that asked for it works. The pass comes in a link, and is then kept in
 * a cookie that neither the page's scripts nor its server see. */
#pragma once

#include "server/api/api.h"

#define PORT_PASS_NAME "cellbridge-pass"

/* "/?cellbridge-pass=...", for request->sandbox, as a new string. */
json_t *port_pass_path(const api_request *request, long port);

/* The live key behind the pass that the request has for that port, or NULL. */
const team_key *port_pass_check(const api *a, const http_request *http, const sandbox *s,
                                long port);

/* If the pass is in the URL, finishes the request by moving it to the cookie. */
bool port_pass_redeem(http_request *http);

/* A Cookie header's value, less any pass. */
char *port_pass_remove(const char *cookies);
