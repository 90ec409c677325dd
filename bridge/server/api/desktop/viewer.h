/* The people who watch a sandbox's screen, each on a WebSocket with a name of their own choosing.
 * At most one of them has the controls, and loses them with the connection, so nothing
 * is stored. */
#pragma once

#include "server/api/api.h"

enum { VIEWER_MAX_NAME_LEN = 64, VIEWER_MAX_PER_SANDBOX = 8 };

/* Each of these two needs a sandbox that is ready, and finishes the request. */
void viewer_connect(api_request *request, const char *name);
/* Replies with viewer_describe_controls. */
void viewer_take_controls(api_request *request, const char *name);

void viewer_hand_back(const api_request *request);

/* A new {"holder", "viewer", "viewers"}. */
json_t *viewer_describe_controls(const api_request *request);
