/* GET /health: the server's own, or with E2b-Sandbox-Id the SDKs' is_running. It wakes nothing. */
#include "server/api/api.h"

static void health(api_request *request)
{
    const char *id = http_header(request->http, "E2b-Sandbox-Id");
    const sandbox *s = id ? registry_find(request->api->registry, id, NULL) : NULL;
    if (!id)
        api_reply(request, 200, json_pack("{ss}", "status", "ok"));
    else if (s && sandbox_get_state(s) == SANDBOX_RUNNING)
        http_reply_empty(request->http, 204);
    else
        api_refuse(request, ERR_UNAVAILABLE, "sandbox %.100s was not found running", id);
}

static const api_route routes[] = {{"GET", "/health", health, .access = ACCESS_PUBLIC}};

API_SURFACE(routes);
