#include "network/packet.h"

#include <netinet/icmp6.h>
#include <netinet/if_ether.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

/* Headers are copied out, since a frame aligns none of them. */
static bool read_header(span bytes, void *header, size_t len)
{
    if (bytes.len < len)
        return false;
    memcpy(header, bytes.data, len);
    return true;
}

static packet_kind parse_arp(packet *p)
{
    struct ether_arp arp;
    if (!read_header(span_after(p->frame, ETH_HLEN), &arp, sizeof arp) ||
        ntohs(arp.arp_hrd) != ARPHRD_ETHER || ntohs(arp.arp_pro) != ETH_P_IP ||
        arp.arp_hln != ETH_ALEN || arp.arp_pln != sizeof arp.arp_spa)
        return PACKET_IGNORED;
    p->source.address = ip_from_bytes(arp.arp_spa, sizeof arp.arp_spa);
    p->destination.address = ip_from_bytes(arp.arp_tpa, sizeof arp.arp_tpa);
    p->frame.len = ETH_HLEN + sizeof arp;
    if (p->source.address == p->destination.address)
        return PACKET_IGNORED;
    if (ntohs(arp.arp_op) == ARPOP_REQUEST)
        return PACKET_ARP_REQUEST;
    return ntohs(arp.arp_op) == ARPOP_REPLY ? PACKET_ARP_REPLY : PACKET_IGNORED;
}

static packet_kind parse_tcp(packet *p)
{
    struct tcphdr tcp;
    if (!read_header(p->segment, &tcp, sizeof tcp) || tcp.doff * 4U < sizeof tcp ||
        tcp.doff * 4U > p->segment.len)
        return PACKET_IGNORED;
    p->source.port = ntohs(tcp.source);
    p->destination.port = ntohs(tcp.dest);
    p->is_tcp_syn = tcp.syn;
    p->is_tcp_reset = tcp.rst;
    p->data = span_after(p->segment, (size_t)tcp.doff * 4);
    return PACKET_TCP;
}

static packet_kind parse_udp(packet *p)
{
    struct udphdr udp;
    if (!read_header(p->segment, &udp, sizeof udp) || ntohs(udp.len) != p->segment.len)
        return PACKET_IGNORED;
    p->source.port = ntohs(udp.source);
    p->destination.port = ntohs(udp.dest);
    p->data = span_after(p->segment, sizeof udp);
    return PACKET_UDP;
}

static packet_kind parse_icmp(packet *p)
{
    struct icmphdr icmp;
    p->data = span_after(p->segment, sizeof icmp);
    return read_header(p->segment, &icmp, sizeof icmp) && icmp.type == ICMP_ECHO ? PACKET_PING
                                                                                 : PACKET_IGNORED;
}

/* Debian 12's libslirp carries no ping over IPv6. */
static packet_kind parse_icmp6(packet *p)
{
    struct nd_neighbor_solicit message;
    if (p->segment.len > 0 && (uint8_t)p->segment.data[0] == ICMP6_ECHO_REQUEST)
        return PACKET_UNSUPPORTED;
    if (!read_header(p->segment, &message, sizeof message) ||
        (message.nd_ns_type != ND_NEIGHBOR_SOLICIT && message.nd_ns_type != ND_NEIGHBOR_ADVERT))
        return PACKET_IGNORED;
    p->destination.address = ip_from_bytes(&message.nd_ns_target, sizeof message.nd_ns_target);
    return PACKET_NEIGHBOUR;
}

static packet_kind parse_transport(packet *p, uint8_t protocol)
{
    if (protocol == IPPROTO_TCP)
        return parse_tcp(p);
    return protocol == IPPROTO_UDP ? parse_udp(p) : PACKET_UNSUPPORTED;
}

static packet_kind parse_ip(packet *p)
{
    span datagram = span_after(p->frame, ETH_HLEN);
    struct iphdr ip;
    if (!read_header(datagram, &ip, sizeof ip) || ip.version != IPVERSION ||
        ip.ihl * 4U < sizeof ip || ntohs(ip.tot_len) < ip.ihl * 4U ||
        ntohs(ip.tot_len) > datagram.len || (ntohs(ip.frag_off) & IP_OFFMASK))
        return PACKET_IGNORED;
    p->source.address = IP_V4(ntohl(ip.saddr));
    p->destination.address = IP_V4(ntohl(ip.daddr));
    p->frame.len = ETH_HLEN + ntohs(ip.tot_len);
    /* Either could make libslirp see other ports than we do, and the tap's MTU spares fragments. */
    if (ip.ihl * 4U > sizeof ip || (ntohs(ip.frag_off) & IP_MF))
        return PACKET_UNSUPPORTED;
    p->segment = span_after(p->frame, ETH_HLEN + sizeof ip);
    return ip.protocol == IPPROTO_ICMP ? parse_icmp(p) : parse_transport(p, ip.protocol);
}

static packet_kind parse_ip6(packet *p)
{
    span datagram = span_after(p->frame, ETH_HLEN);
    struct ip6_hdr ip;
    if (!read_header(datagram, &ip, sizeof ip) || ip.ip6_vfc >> 4 != 6 ||
        ntohs(ip.ip6_plen) > datagram.len - sizeof ip)
        return PACKET_IGNORED;
    p->source.address = ip_from_bytes(&ip.ip6_src, sizeof ip.ip6_src);
    p->destination.address = ip_from_bytes(&ip.ip6_dst, sizeof ip.ip6_dst);
    /* The host would reach a mapped address by IPv4, without libslirp's translations. */
    if (ip_is_v4(p->source.address) || ip_is_v4(p->destination.address))
        return PACKET_IGNORED;
    p->frame.len = ETH_HLEN + sizeof ip + ntohs(ip.ip6_plen);
    p->segment = span_after(p->frame, ETH_HLEN + sizeof ip);
    return ip.ip6_nxt == IPPROTO_ICMPV6 ? parse_icmp6(p) : parse_transport(p, ip.ip6_nxt);
}

packet packet_parse(span frame)
{
    packet p = {.frame = frame};
    struct ethhdr ethernet;
    if (!read_header(frame, &ethernet, sizeof ethernet))
        return p;
    if (ntohs(ethernet.h_proto) == ETH_P_ARP)
        p.kind = parse_arp(&p);
    else if (ntohs(ethernet.h_proto) == ETH_P_IP)
        p.kind = parse_ip(&p);
    else if (ntohs(ethernet.h_proto) == ETH_P_IPV6)
        p.kind = parse_ip6(&p);
    return p;
}
