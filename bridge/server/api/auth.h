/* Who makes a request, and so what it may see. This is the only part of the API that can reach the
 * whole registry. Secrets are compared in constant time, and never put in a message. */
#pragma once

#include "server/api/api.h"

#define TRAFFIC_HEADER "E2B-Traffic-Access-Token"

/* Whether it is one of the sandbox levels. */
bool auth_opens_sandbox(api_access access);

/* Whether its credential is a signed URL, which is checked against every sandbox. */
bool auth_is_signed(const api_request *request);

/* Enforces the access level of the request's route, and sets its key and scope. The key is set also
 * if it is refused for having ended. If a sandbox is opened, *opened becomes that (borrowed), and
 * ERR_UNAVAILABLE means that it is gone. */
MUST_CHECK bool auth_check(api_request *request, sandbox **opened, error *err);

/* For a handler at ACCESS_PUBLIC whose URL holds an api_token. Whether it was made from that
 * secret, for a key that still works. If so the request has that key and the owner's scope. */
bool auth_accept_token(api_request *request, const char *token, const char *secret, scope *owner);

/* The live key for which an api_token was made from that secret, or NULL. */
const team_key *auth_key_of_token(const api *a, const char *token, const char *secret,
                                  const scope *owner);

/* For what needs no route. The sandbox, unless the request has the key or a token of a team that
 * does not see it. *key becomes the live key that opens it, itself or by a token, or else NULL. */
sandbox *auth_find_sandbox(const api *a, const http_request *http, const char *id,
                           const team_key **key);

/* A sandbox whose ports anybody may reach, or NULL. */
sandbox *auth_find_public(const api *a, const char *id);

/* Whether the text is a key, or opens more of that sandbox than its ports. */
bool auth_is_secret(const api *a, const sandbox *s, const char *text);

/* For a cluster. Whether the request's credential is one that names no sandbox, such as a
 * signature, and fits none of this node's. Then the second says whether it fits a sandbox with that
 * secret. */
bool auth_lacks_sandbox(const api_request *request);
bool auth_is_made_from(const api_request *request, const char *secret, const scope *owner);
