/* Header rules and proxies, as callers and the operator write them. See sandboxes/egress.h. */
#pragma once

#include "server/sandboxes/scope.h"

/* Checks E2B's "rules" and "egressProxy" in `given`, and seals them into network settings. */
MUST_CHECK bool passage_read(const scope *owner, const json_t *given, json_t *network, error *err);

/* Those two fields of a sandbox, less the credentials that E2B leaves out, as a new object. */
json_t *passage_view(const sandbox *s);

/* The PROXY (network_policy.h) at an http, https or socks5 URL, which may hold a login. */
json_t *passage_read_proxy_url(const char *text, error *err);
