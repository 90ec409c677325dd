/* The options in the control plane's request bodies. One that we do not support is an error that
 * names it. What comes out borrows from the body, except where a function says otherwise. */
#pragma once

#include "server/sandboxes/scope.h"

enum { OPTIONS_MIN_MEMORY_MB = 64 };

/* "timeout", in seconds; absent, it is E2B's default. */
MUST_CHECK bool options_timeout(const json_t *body, int64_t *timeout_s, error *err);

/* "pausedRetentionSeconds"; absent or null gives 0. */
MUST_CHECK bool options_retention(const json_t *body, int64_t *retention_s, error *err);

/* The body of PUT /network, as a new object for lifecycle_set_network. Here and in an order,
 * "rules" and "egressProxy" are left to passage_read. */
json_t *options_network_update(const json_t *body, error *err);

/* The body of create. The caller releases the network and the mounts of order->settings. */
MUST_CHECK bool options_order(const json_t *body, sandbox_order *order, error *err);

/* The policy that a team is held to, as a new object. */
json_t *options_team_network(const json_t *given, error *err);
