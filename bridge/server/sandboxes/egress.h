/* From a sandbox's network settings to the policy that cellbridge-network enforces.
 *
 * Header rules and the caller's proxy can hold credentials, so the settings have them only under
 * "sealed". Unsealed they are a *passage*: {"rules"?: {PATTERN: {NAME: VALUE}}, "proxy"?: PROXY},
 * whose values may hold placeholders. */
#pragma once

#include "server/sandboxes/scope.h"

/* Reads the bridge's certificate authority, if it has made one. */
MUST_CHECK bool egress_load(registry *r, error *err);

/* Adds a passage to network settings, unless it is empty. Its secrets must exist. */
MUST_CHECK bool egress_seal(const scope *owner, json_t *passage, json_t *network, error *err);

/* The passage, as a new object, which may be empty. NULL if it was sealed with another key or for
 * another team; such a sandbox has no network. */
json_t *egress_unseal(const scope *owner, const json_t *network);

/* The policy (network_policy.h) of a sandbox with those settings, as a new object. The first has
 * only what says where it may connect to. The second is whole, with the secrets' values. */
json_t *egress_lists(const sandbox *s, const json_t *network);
json_t *egress_policy(const sandbox *s, const json_t *network, error *err);

/* The arguments of OP_TRUST, as a new object. NULL if the sandbox has no rule. */
json_t *egress_trust(const sandbox *s);

/* Whether its team has the TLS to listed domains read, as if each had a rule. */
bool egress_is_inspected(const sandbox *s);
