/* Which packets may pass between a sandbox and libslirp. */
#pragma once

#include "network/packet.h"
#include "protocol/network_policy.h"

typedef struct {
    network_policy *policy;
    int routes; /* from route_open */
} firewall;

typedef enum { FIREWALL_DROP, FIREWALL_REFUSE, FIREWALL_PASS } firewall_action;

/* Whether the sandbox may talk to that peer now. */
bool firewall_admits(const firewall *f, endpoint peer);

firewall_action firewall_judge_outbound(const firewall *f, const packet *p);
bool firewall_passes_inbound(const firewall *f, const packet *p);
