/* A connection to the outside on a sandbox's behalf, directly or through the proxies.
 * One thread makes and uses it. Any other may cut it, holding the firewall's lock. */
#pragma once

#include "network/firewall.h"
#include "network/stream.h"

typedef struct {
    /* As they were judged. The first has a name if it was reached by that name. */
    network_target target;
    network_target proxy_target;
    firewall *firewall;
    json_t *upstream; /* the operator's proxy and the caller's, as they were when it was made */
    json_t *proxy;
    stream stream;
    int socket;
    bool is_cut;
    bool is_to_http_proxy; /* which takes the target's requests itself, with no tunnel */
} dial;

dial dial_for(firewall *f);
void dial_release(dial *d);

/* The target is what the sandbox asked for: an address, and perhaps the name that it gave, which
 * is borrowed. Unless the address is open by itself, the name alone decides where this leads.
 * ERR_DENIED: the policy refuses it. */
MUST_CHECK bool dial_open(dial *d, network_target target, bool is_plain_http, error *err);

/* Resets it and discards what it had yet to send, if the policy no longer has it so. */
void dial_cut_if_closed(dial *d);
void dial_cut(dial *d);
