/* A kernel's WebSocket, relayed to its supervisor. */
#pragma once

#include "server/api/api.h"

/* For a request whose sandbox is awake. */
void gateway_open_channels(api_request *request, const char *context_id);
