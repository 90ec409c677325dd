/* Where a sandbox may connect to, as a JSON object:
 *
 *   "internet"  false denies all that "allow" does not name; true if absent
 *   "allow"     the caller's addresses and CIDR ranges; they win over "deny"
 *   "deny"      the caller's addresses and CIDR ranges
 *   "opened"    the operator's ranges, which are not closed though private or the host's own
 *
 * Private, link-local and the host's own addresses are closed whatever "allow" says. */
#pragma once

#include "base/json.h"

/* ERR_INVALID names the entry at fault; ERR_UNSUPPORTED is for domain names. */
MUST_CHECK bool network_policy_check(const json_t *policy, error *err);

/* Appends an nft script that replaces the sandbox's rules. host_addresses is an array of strings.
 */
MUST_CHECK bool network_policy_render(const json_t *policy, const json_t *host_addresses,
                                      buffer *script, error *err);
