/* The policy in force, and what it makes of packets, names and connections.
 *
 * Every function takes the lock. A thread takes it too where a verdict and what it does about that
 * must not have a new policy between them, and to read a member. */
#pragma once

#include "network/packet.h"
#include "network/resolved_names.h"
#include "protocol/network_policy.h"
#include "protocol/network_report.h"

#include <pthread.h>

typedef struct {
    pthread_mutex_t lock;
    network_policy *policy;
    json_t *source; /* of the policy; never changed, only replaced */
    int routes;     /* from route_open */
    network_report *report;
    resolved_names names;
} firewall;

/* For one that is all zeros. Its routes and report are the caller's to set. */
void firewall_init(firewall *f);

static inline void firewall_unlock(firewall **f)
{
    pthread_mutex_unlock(&(*f)->lock);
}

/* Holds the lock until the end of the block. */
#define FIREWALL_LOCK(f)                                                                           \
    AUTO(firewall_unlock) firewall *locked = (pthread_mutex_lock(&(f)->lock), (f))

MUST_CHECK bool firewall_set_policy(firewall *f, json_t *source, error *err);

/* A new reference to a member of the policy, or NULL. */
json_t *firewall_get(firewall *f, const char *key);
/* The same for the header rule of a name, which may be "". */
json_t *firewall_get_rule(firewall *f, const char *name);

typedef enum {
    FIREWALL_OPEN,
    FIREWALL_NOT_ALLOWED,
    FIREWALL_PRIVATE,
    FIREWALL_NO_ROUTE,
} firewall_verdict;

/* Whether the sandbox may make a TCP connection there now. */
firewall_verdict firewall_judge(firewall *f, network_target target);
const char *firewall_explain(firewall_verdict verdict);

/* Whether the target's name may be looked up. */
bool firewall_resolves(firewall *f, network_target target);

/* Whether TCP goes there through the operator's proxy, through the caller's, or through either. */
bool firewall_needs_upstream(firewall *f, ip_address address);
bool firewall_needs_proxy(firewall *f, network_target target);
bool firewall_is_proxied(firewall *f, network_target target);

/* Whether libslirp may keep a connection of its own to that peer. */
bool firewall_admits_directly(firewall *f, endpoint peer);

typedef enum {
    FIREWALL_DROP,
    FIREWALL_REFUSE,
    FIREWALL_PASS,
    FIREWALL_RELAY, /* pass this SYN, and give its connection to relay.h */
} firewall_action;

/* Notes refusals, and counts what passes. */
firewall_action firewall_judge_outbound(firewall *f, const packet *p);
bool firewall_passes_inbound(firewall *f, const packet *p);

/* For the caller to see. The same refusal counts once a second. */
void firewall_note_refusal(firewall *f, const char *protocol, network_target target,
                           const char *reason);
