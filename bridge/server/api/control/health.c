/* GET /health: the server's own, or with E2b-Sandbox-Id the SDKs' is_running. It wakes nothing. */
#include "server/api/auth.h"

static void health(api_request *request)
{
    const char *id = http_header(request->http, "E2b-Sandbox-Id");
    const team_key *key = NULL;
    const sandbox *s = id ? auth_find_sandbox(request->api, request->http, id, &key) : NULL;
    bool may_know = s && (key || team_is_operator(scope_team(sandbox_owner(s))));
    if (!id)
        api_reply(request, 200, json_pack("{ss}", "status", "ok"));
    else if (may_know && sandbox_get_state(s) == SANDBOX_RUNNING)
        http_reply_empty(request->http, 204);
    else
        api_refuse(request, ERR_UNAVAILABLE, "sandbox %.100s was not found running", id);
}

static const api_route routes[] = {{"GET", "/health", health, .access = ACCESS_PUBLIC}};

API_SURFACE(routes);
