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
#include "protocol/network.h"

typedef struct network_policy network_policy;

typedef enum {
    NETWORK_CLOSED,
    NETWORK_OPEN_UNLESS_LOCAL, /* unless the host itself has that address */
    NETWORK_OPEN,
} network_verdict;

/* ERR_INVALID names the entry at fault; ERR_UNSUPPORTED is for domain names. */
network_policy *network_policy_new(const json_t *source, error *err);
void network_policy_free(network_policy *policy);

/* Whether network_policy_new would take it. */
MUST_CHECK bool network_policy_check(const json_t *source, error *err);

/* For an IPv4 destination in host byte order, as the sandbox sees it. The port is 0 for ICMP. */
network_verdict network_policy_judge(const network_policy *policy, uint32_t address, uint16_t port);
