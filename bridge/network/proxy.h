/* Speaking to a PROXY of network_policy.h, on a stream that is connected to it. */
#pragma once

#include "network/stream.h"
#include "protocol/network_policy.h"

bool proxy_speaks_http(const json_t *proxy);

/* Starts TLS, if the proxy wants it. */
MUST_CHECK bool proxy_secure(stream *s, const json_t *proxy, error *err);

/* Has the proxy connect the stream to the target: by name, if that has one. */
MUST_CHECK bool proxy_tunnel(stream *s, const json_t *proxy, network_target target, error *err);

/* The header rule that logs in to an HTTP proxy, or NULL. */
json_t *proxy_login_rule(const json_t *proxy);
