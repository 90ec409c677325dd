#include "network/firewall.h"

#include "base/clock.h"
#include "network/route.h"

#include <stdio.h>

enum { DHCP_PORT = 67, TFTP_PORT = 69, HTTPS_PORT = 443 };
enum { REPEAT_US = 1000 * 1000, REPEATS_SOUGHT = 8 };

void firewall_init(firewall *f)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&f->lock, &attributes);
    f->routes = -1;
}

bool firewall_set_policy(firewall *f, json_t *source, error *err)
{
    network_policy *policy = network_policy_new(source, err);
    if (!policy)
        return false;
    FIREWALL_LOCK(f);
    network_policy_free(f->policy);
    json_decref(f->source);
    f->policy = policy;
    f->source = json_incref(source);
    return true;
}

json_t *firewall_get(firewall *f, const char *key)
{
    FIREWALL_LOCK(f);
    return json_incref(json_object_get(f->source, key));
}

json_t *firewall_get_rule(firewall *f, const char *name)
{
    FIREWALL_LOCK(f);
    json_t *rule = domain_find(json_object_get(f->source, "rules"), name);
    bool inspects = json_is_true(json_object_get(json_object_get(f->source, "team"), "inspects"));
    return !rule && inspects && network_policy_lists(f->policy, name) ? json_object()
                                                                      : json_incref(rule);
}

bool firewall_resolves(firewall *f, network_target target)
{
    FIREWALL_LOCK(f);
    return network_policy_resolves(f->policy, target);
}

/* It is the host's resolver or loopback, of which a proxy knows nothing. */
static bool is_at_host(ip_address address)
{
    return address == IP_V4(NETWORK_HOST) || address == IP_V4(NETWORK_DNS);
}

bool firewall_needs_upstream(firewall *f, ip_address address)
{
    FIREWALL_LOCK(f);
    return json_object_get(f->source, "upstream") && !is_at_host(address) &&
           network_policy_judge_for_operator(f->policy, address) != NETWORK_OPEN;
}

bool firewall_needs_proxy(firewall *f, network_target target)
{
    FIREWALL_LOCK(f);
    return json_object_get(f->source, "proxy") && !target.is_proxy && !is_at_host(target.address);
}

bool firewall_is_proxied(firewall *f, network_target target)
{
    return firewall_needs_proxy(f, target) || firewall_needs_upstream(f, target.address);
}

firewall_verdict firewall_judge(firewall *f, network_target target)
{
    FIREWALL_LOCK(f);
    bool is_unresolved = target.address == IP_V4(NETWORK_UNRESOLVED);
    network_verdict verdict = network_policy_judge(f->policy, target);
    if (verdict == NETWORK_OPEN)
        return FIREWALL_OPEN;
    if (verdict == NETWORK_CLOSED) {
        bool is_private = !is_unresolved && network_policy_judge_for_operator(
                                                f->policy, target.address) == NETWORK_CLOSED;
        return is_private ? FIREWALL_PRIVATE : FIREWALL_NOT_ALLOWED;
    }
    route_kind route = is_unresolved ? ROUTE_NONE : route_find(f->routes, target.address);
    if (route == ROUTE_LOCAL)
        return FIREWALL_PRIVATE;
    return route == ROUTE_LEAVES || firewall_is_proxied(f, target) ? FIREWALL_OPEN
                                                                   : FIREWALL_NO_ROUTE;
}

const char *firewall_explain(firewall_verdict verdict)
{
    static const char *const reasons[] = {
        [FIREWALL_NOT_ALLOWED] = "the network policy does not allow it",
        [FIREWALL_PRIVATE] = "its address is private or the host's own",
        [FIREWALL_NO_ROUTE] = "the host has no route to it",
    };
    return reasons[verdict];
}

static network_target target_of(endpoint peer, const char *name)
{
    return (network_target){peer.address, peer.port, name, false};
}

bool firewall_admits_directly(firewall *f, endpoint peer)
{
    network_target target = target_of(peer, NULL);
    return firewall_judge(f, target) == FIREWALL_OPEN && !firewall_is_proxied(f, target);
}

void firewall_note_refusal(firewall *f, const char *protocol, network_target target,
                           const char *reason)
{
    network_refusal noted = {.time_us = clock_epoch_ns() / 1000, .port = target.port};
    char address[INET6_ADDRSTRLEN];
    snprintf(noted.protocol, sizeof noted.protocol, "%s", protocol);
    snprintf(noted.reason, sizeof noted.reason, "%s", reason);
    snprintf(noted.host, sizeof noted.host, "%s",
             target.name ?: ip_format(target.address, address));
    FIREWALL_LOCK(f);
    uint64_t count = f->report->refusal_count;
    for (uint64_t back = 1; back <= REPEATS_SOUGHT; back++) {
        const network_refusal *old = &f->report->refusals[(count - back) % NETWORK_KEPT_REFUSALS];
        if (noted.time_us - old->time_us < REPEAT_US && old->port == noted.port &&
            strcmp(old->protocol, noted.protocol) == 0 && strcmp(old->host, noted.host) == 0)
            return;
    }
    f->report->refusals[count % NETWORK_KEPT_REFUSALS] = noted;
    __atomic_store_n(&f->report->refusal_count, count + 1, __ATOMIC_RELEASE);
}

/* Whether some name at that address is allowed. Which one a connection is for shows only later. */
static bool is_open_by_name(firewall *f, endpoint peer)
{
    for (const resolved_name *n = NULL; (n = resolved_names_next(&f->names, peer.address, n));) {
        if (firewall_judge(f, target_of(peer, n->name)) == FIREWALL_OPEN)
            return true;
    }
    return false;
}

static bool may_have_rule(firewall *f, endpoint peer)
{
    const json_t *rules = json_object_get(f->source, "rules");
    if (json_object_size(rules) == 0)
        return false;
    for (const resolved_name *n = NULL; (n = resolved_names_next(&f->names, peer.address, n));) {
        if (domain_find(rules, n->name))
            return true;
    }
    return peer.port == HTTPS_PORT;
}

static firewall_action refuse(firewall *f, const packet *p, const char *reason)
{
    static const char *const protocols[] = {
        [PACKET_TCP] = "tcp", [PACKET_UDP] = "udp", [PACKET_PING] = "icmp"};
    firewall_note_refusal(f, protocols[p->kind], target_of(p->destination, NULL), reason);
    return FIREWALL_REFUSE;
}

static firewall_action judge_syn(firewall *f, const packet *p)
{
    network_target target = target_of(p->destination, NULL);
    firewall_verdict verdict = firewall_judge(f, target);
    if (verdict == FIREWALL_OPEN)
        return firewall_is_proxied(f, target) || may_have_rule(f, p->destination) ? FIREWALL_RELAY
                                                                                  : FIREWALL_PASS;
    if (is_open_by_name(f, p->destination))
        return FIREWALL_RELAY;
    return verdict == FIREWALL_NO_ROUTE ? FIREWALL_REFUSE : refuse(f, p, firewall_explain(verdict));
}

/* Only a SYN makes a connection, and a new policy cuts those that it closes. So the other segments
 * are spared the look at routes and names. */
static bool may_be_connected(const firewall *f, endpoint peer)
{
    return f->names.count > 0 ||
           network_policy_judge(f->policy, target_of(peer, NULL)) != NETWORK_CLOSED;
}

static bool is_served_by_libslirp(endpoint to)
{
    return to.address == IP_V4(NETWORK_HOST) && (to.port == DHCP_PORT || to.port == TFTP_PORT);
}

/* Why no datagram may go to that peer or come from it, or NULL. */
static const char *bar_datagrams(firewall *f, endpoint peer)
{
    firewall_verdict verdict = firewall_judge(f, target_of(peer, NULL));
    if (verdict != FIREWALL_OPEN)
        return firewall_explain(verdict);
    return firewall_needs_upstream(f, peer.address) ? "the upstream proxy carries only TCP" : NULL;
}

static firewall_action judge_packet(firewall *f, const packet *p)
{
    ip_address to = p->destination.address;
    const char *reason;
    switch (p->kind) {
    case PACKET_ARP_REQUEST:
    case PACKET_ARP_REPLY:
        return is_at_host(to) ? FIREWALL_PASS : FIREWALL_REFUSE;
    case PACKET_TCP:
        if (p->is_tcp_syn)
            return judge_syn(f, p);
        return may_be_connected(f, p->destination) ? FIREWALL_PASS : FIREWALL_REFUSE;
    case PACKET_UDP:
    case PACKET_PING:
        if (is_served_by_libslirp(p->destination))
            return FIREWALL_REFUSE;
        return (reason = bar_datagrams(f, p->destination)) ? refuse(f, p, reason) : FIREWALL_PASS;
    case PACKET_UNSUPPORTED:
        return FIREWALL_REFUSE;
    case PACKET_NEIGHBOUR:
    case PACKET_IGNORED:
        break;
    }
    return FIREWALL_DROP;
}

static bool is_own(ip_address address)
{
    return address == IP_V4(NETWORK_OWN) || address == NETWORK_OWN6;
}

firewall_action firewall_judge_outbound(firewall *f, const packet *p)
{
    /* These may come from a link-local address. */
    if (p->kind == PACKET_NEIGHBOUR)
        return p->destination.address == NETWORK_HOST6 || p->destination.address == NETWORK_OWN6
                   ? FIREWALL_PASS
                   : FIREWALL_DROP;
    if (!is_own(p->source.address))
        return FIREWALL_DROP;
    FIREWALL_LOCK(f);
    firewall_action action = judge_packet(f, p);
    if (action == FIREWALL_PASS)
        f->report->sent_bytes += p->data.len;
    return action;
}

/* libslirp's UDP sockets take datagrams from anyone. */
bool firewall_passes_inbound(firewall *f, const packet *p)
{
    return p->kind == PACKET_UDP ? !bar_datagrams(f, p->source) : p->kind != PACKET_UNSUPPORTED;
}
