/* Who may make a request. Secrets are compared in constant time, and never put in a message. */
#pragma once

#include "server/api/api.h"

/* given may be NULL. */
bool auth_secret_matches(const char *given, const char *secret);

/* Whether the headers carry the API key. */
bool auth_has_api_key(const api *a, const http_request *http);

/* Whether it is one of the sandbox levels. */
bool auth_opens_sandbox(api_access access);

/* Enforces the access level of the request's route, and sets its scope. At the sandbox levels
 * *opened becomes the sandbox (borrowed), and ERR_UNAVAILABLE means that it is gone. */
MUST_CHECK bool auth_check(api_request *request, sandbox **opened, error *err);
