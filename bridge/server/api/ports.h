/* Servers inside sandboxes, reached at the host name PORT-ID.domain. */
#pragma once

#include "server/api/api.h"

/* Takes the request, and returns true, if its Host is such a name. No route of the API is served
 * there, so a sandbox's page shares no origin with it. */
bool ports_claim(api *a, http_request *http);

/* Whether ports_claim would take the request, and for which sandbox. */
bool ports_find_sandbox(const api *a, const http_request *http, char id[SANDBOX_ID_SIZE]);
