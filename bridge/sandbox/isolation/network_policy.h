/* Where a sandbox may connect to, as a JSON object:
 *
 *   "internet"  false denies all that "allow" does not name; true if absent
 *   "allow"     the caller's addresses and CIDR ranges; they win over "deny"
 *   "deny"      the caller's addresses and CIDR ranges
 *   "opened"    the operator's ranges, which are not closed though private or the host's own
 *   "offline"   the operator's: true leaves the sandbox only its loopback
 *
 * Private, link-local and the host's own addresses are closed whatever "allow" says. */
#pragma once

#include "base/json.h"

/* Addresses that slirp4netns gives a meaning. */
#define NETWORK_OWN_ADDRESS "10.0.2.100"
#define NETWORK_HOST_ADDRESS "10.0.2.2"
#define NETWORK_DNS_ADDRESS "10.0.2.3"

/* ERR_INVALID names the entry at fault; ERR_UNSUPPORTED is for domain names. */
MUST_CHECK bool network_policy_check(const json_t *policy, error *err);

/* Whether the operator opened the host's loopback, which a sandbox sees at NETWORK_HOST_ADDRESS. */
bool network_policy_opens_loopback(const json_t *policy);

/* Appends an nft script that replaces the sandbox's rules. host_addresses is an array of strings.
 */
MUST_CHECK bool network_policy_render(const json_t *policy, const json_t *host_addresses,
                                      buffer *script, error *err);
