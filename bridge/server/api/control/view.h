/* Sandboxes in the shapes that E2B's control plane gives them. Each result is new. */
#pragma once

#include "server/api/api.h"

/* The SDKs switch features on by this number. */
#define ENVD_VERSION "0.6.4"

/* The reply to create and connect: what a client needs to use the sandbox, tokens included. */
json_t *view_handle(const api_request *request, const sandbox *s);

/* A row of a list. */
json_t *view_summary(const sandbox *s);

/* The reply to GET /sandboxes/{id}. */
json_t *view_details(const api_request *request, const sandbox *s);

/* A time as RFC 3339. */
json_t *view_time(int64_t epoch_us);

/* The "not_kept" of a supervisor's report, which may be NULL. */
json_t *view_not_kept(const json_t *not_kept);
