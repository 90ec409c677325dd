/* Where a sandbox may connect to, as a JSON object:
 *
 *   "internet"  false denies all that "allow" does not name; true if absent
 *   "allow"     the caller's addresses, CIDR ranges and domain patterns; they win over "deny",
 *               and, if there is a domain but no "deny", they are all that is open
 *   "deny"      the caller's addresses and CIDR ranges
 *   "team"      an object with the same three, which must agree as well. Its "inspects"
 *               gives an empty rule to each domain of either "allow" that has none.
 *   "opened"    the operator's ranges, which are not closed though private or the host's own
 *   "closed"    a cluster's own addresses, which are closed whatever else is said
 *   "offline"   the operator's: true leaves the sandbox only its loopback
 *
 * Private, link-local and the host's own addresses are closed whatever "allow" says.
 * The other members say how what is allowed travels, and only cellbridge-network reads them:
 *
 *   "upstream"  the operator's PROXY
 *   "proxy"     the caller's PROXY, which is reached through the operator's
 *   "rules"     {PATTERN: {"headers": {NAME: VALUE}, "expected": {NAME: VALUE},
 *               "secrets": [VALUE], "fault"?}}, for HTTPS. A header that is expected is set only
 *               where the sandbox sent just that value, and else removed. The secrets are masked in
 *               answers. With a fault, requests are refused with it.
 *   "authority" the certificate and key, in PEM, that sign for the domains of the rules
 *
 * PROXY = {"protocol": "http" | "socks5", "host", "port", "username"?, "password"?,
 *          "tls"?: {"server_name"?, "authorities"?}} */
#pragma once

#include "protocol/domain.h"
#include "protocol/ip_address.h"
#include "protocol/network.h"

typedef struct network_policy network_policy;

typedef enum {
    NETWORK_CLOSED,
    NETWORK_OPEN_UNLESS_LOCAL, /* unless the host itself has that address */
    NETWORK_OPEN,
} network_verdict;

typedef struct {
    ip_address address; /* as the sandbox sees it */
    uint16_t port;      /* 0 for ICMP */
    const char *name;   /* one that has resolved to the address, outside the sandbox; or NULL */
    bool is_proxy;      /* the caller's own, to which the caller's lists do not apply */
} network_target;

/* ERR_INVALID names the entry at fault. */
network_policy *network_policy_new(const json_t *source, error *err);
void network_policy_free(network_policy *policy);

/* Whether network_policy_new would take it. */
MUST_CHECK bool network_policy_check(const json_t *source, error *err);

network_verdict network_policy_judge(const network_policy *policy, network_target target);

/* What the verdict would be if the caller and the team allowed everything. */
network_verdict network_policy_judge_for_operator(const network_policy *policy, ip_address address);

/* Whether the target's name may be looked up. Its address does not matter. */
bool network_policy_resolves(const network_policy *policy, network_target target);

/* Whether an entry of either "allow" covers the name. */
bool network_policy_lists(const network_policy *policy, const char *name);

typedef enum { NETWORK_REACHES_NONE, NETWORK_REACHES_SOME, NETWORK_REACHES_MOST } network_reach;

/* How much of the internet is open, for telling a caller. It decides nothing. */
network_reach network_policy_reach(const network_policy *policy);
