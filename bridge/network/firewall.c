#include "network/firewall.h"

#include "network/route.h"

enum { DHCP_PORT = 67, TFTP_PORT = 69 };

bool firewall_admits(const firewall *f, endpoint peer)
{
    network_verdict verdict = network_policy_judge(f->policy, peer.address, peer.port);
    return verdict == NETWORK_OPEN ||
           (verdict == NETWORK_OPEN_UNLESS_LOCAL && route_leaves_host(f->routes, peer.address));
}

/* Only a SYN can make a connection to the host, so the rest are spared the look at its routes. */
static bool admits_packet(const firewall *f, const packet *p, endpoint peer)
{
    if (p->kind == PACKET_TCP && !p->is_tcp_syn)
        return network_policy_judge(f->policy, peer.address, peer.port) != NETWORK_CLOSED;
    return firewall_admits(f, peer);
}

static bool is_served_by_libslirp(endpoint to)
{
    return to.address == NETWORK_HOST && (to.port == DHCP_PORT || to.port == TFTP_PORT);
}

static bool may_leave(const firewall *f, const packet *p)
{
    switch (p->kind) {
    case PACKET_ARP_REQUEST:
    case PACKET_ARP_REPLY:
        return p->destination.address == NETWORK_HOST || p->destination.address == NETWORK_DNS;
    case PACKET_UDP:
        return !is_served_by_libslirp(p->destination) && admits_packet(f, p, p->destination);
    case PACKET_TCP:
    case PACKET_PING:
        return admits_packet(f, p, p->destination);
    case PACKET_UNSUPPORTED:
    case PACKET_IGNORED:
        break;
    }
    return false;
}

firewall_action firewall_judge_outbound(const firewall *f, const packet *p)
{
    if (p->kind == PACKET_IGNORED || p->source.address != NETWORK_OWN)
        return FIREWALL_DROP;
    return may_leave(f, p) ? FIREWALL_PASS : FIREWALL_REFUSE;
}

/* libslirp's UDP sockets take datagrams from anyone, and a TCP peer may have been closed since. */
bool firewall_passes_inbound(const firewall *f, const packet *p)
{
    if (p->kind == PACKET_UDP || (p->kind == PACKET_TCP && !p->is_tcp_reset))
        return admits_packet(f, p, p->source);
    return p->kind != PACKET_UNSUPPORTED;
}
