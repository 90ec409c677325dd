#include "network/packet.h"

#include "protocol/network.h"

#include <arpa/inet.h>
#include <netinet/if_ether.h>
#include <netinet/ip.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

/* An ICMP error quotes the IP header and this much more. */
enum { QUOTED_LEN = 8 };

static const uint8_t refuser_mac[ETH_ALEN] = {0x52, 0x55, 10, 0, 2, 2};

/* Headers are copied out, since a frame aligns none of them. */
static bool read_header(span bytes, void *header, size_t len)
{
    if (bytes.len < len)
        return false;
    memcpy(header, bytes.data, len);
    return true;
}

static uint32_t address_at(const uint8_t bytes[4])
{
    uint32_t address;
    memcpy(&address, bytes, sizeof address);
    return ntohl(address);
}

static packet_kind parse_arp(packet *p)
{
    struct ether_arp arp;
    if (!read_header(span_after(p->frame, ETH_HLEN), &arp, sizeof arp) ||
        ntohs(arp.arp_hrd) != ARPHRD_ETHER || ntohs(arp.arp_pro) != ETH_P_IP ||
        arp.arp_hln != ETH_ALEN || arp.arp_pln != sizeof arp.arp_spa)
        return PACKET_IGNORED;
    p->source.address = address_at(arp.arp_spa);
    p->destination.address = address_at(arp.arp_tpa);
    p->frame.len = ETH_HLEN + sizeof arp;
    if (p->source.address == p->destination.address)
        return PACKET_IGNORED;
    if (ntohs(arp.arp_op) == ARPOP_REQUEST)
        return PACKET_ARP_REQUEST;
    return ntohs(arp.arp_op) == ARPOP_REPLY ? PACKET_ARP_REPLY : PACKET_IGNORED;
}

static packet_kind parse_tcp(span payload, packet *p)
{
    struct tcphdr tcp;
    if (!read_header(payload, &tcp, sizeof tcp) || tcp.doff * 4U < sizeof tcp ||
        tcp.doff * 4U > payload.len)
        return PACKET_IGNORED;
    p->source.port = ntohs(tcp.source);
    p->destination.port = ntohs(tcp.dest);
    p->is_tcp_syn = tcp.syn;
    p->is_tcp_reset = tcp.rst;
    return PACKET_TCP;
}

static packet_kind parse_udp(span payload, packet *p)
{
    struct udphdr udp;
    if (!read_header(payload, &udp, sizeof udp) || ntohs(udp.len) != payload.len)
        return PACKET_IGNORED;
    p->source.port = ntohs(udp.source);
    p->destination.port = ntohs(udp.dest);
    return PACKET_UDP;
}

static packet_kind parse_icmp(span payload)
{
    struct icmphdr icmp;
    return read_header(payload, &icmp, sizeof icmp) && icmp.type == ICMP_ECHO ? PACKET_PING
                                                                              : PACKET_IGNORED;
}

static packet_kind parse_ip(packet *p)
{
    span datagram = span_after(p->frame, ETH_HLEN);
    struct iphdr ip;
    if (!read_header(datagram, &ip, sizeof ip) || ip.version != IPVERSION ||
        ip.ihl * 4U < sizeof ip || ntohs(ip.tot_len) < ip.ihl * 4U ||
        ntohs(ip.tot_len) > datagram.len || (ntohs(ip.frag_off) & IP_OFFMASK))
        return PACKET_IGNORED;
    p->source.address = ntohl(ip.saddr);
    p->destination.address = ntohl(ip.daddr);
    p->frame.len = ETH_HLEN + ntohs(ip.tot_len);
    /* Either could make libslirp see other ports than we do, and the tap's MTU spares fragments. */
    if (ip.ihl * 4U > sizeof ip || (ntohs(ip.frag_off) & IP_MF))
        return PACKET_UNSUPPORTED;
    span payload = span_after(p->frame, ETH_HLEN + sizeof ip);
    switch (ip.protocol) {
    case IPPROTO_TCP:
        return parse_tcp(payload, p);
    case IPPROTO_UDP:
        return parse_udp(payload, p);
    case IPPROTO_ICMP:
        return parse_icmp(payload);
    default:
        return PACKET_UNSUPPORTED;
    }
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
    return p;
}

/* RFC 1071, in network byte order. `sum` is that of any pseudo-header. */
static uint16_t checksum(uint32_t sum, const void *data, size_t len)
{
    uint16_t words[PACKET_MAX_REFUSAL_LEN / 2] = {0};
    memcpy(words, data, len);
    for (size_t i = 0; i < (len + 1) / 2; i++)
        sum += ntohs(words[i]);
    while (sum >> 16)
        sum = (sum & 0xFFFF) + (sum >> 16);
    return htons((uint16_t)~sum);
}

static size_t write_ethernet(const packet *p, char *out)
{
    struct ethhdr ethernet;
    memcpy(&ethernet, p->frame.data, sizeof ethernet);
    memcpy(ethernet.h_dest, ethernet.h_source, ETH_ALEN);
    memcpy(ethernet.h_source, refuser_mac, ETH_ALEN);
    memcpy(out, &ethernet, sizeof ethernet);
    return sizeof ethernet;
}

static size_t write_ip(const packet *p, uint32_t from, uint8_t protocol, span payload, char *out)
{
    struct iphdr ip = {.version = IPVERSION,
                       .ihl = sizeof ip / 4,
                       .tot_len = htons((uint16_t)(sizeof ip + payload.len)),
                       .ttl = IPDEFTTL,
                       .protocol = protocol,
                       .saddr = htonl(from),
                       .daddr = htonl(p->source.address)};
    ip.check = checksum(0, &ip, sizeof ip);
    size_t len = write_ethernet(p, out);
    memcpy(out + len, &ip, sizeof ip);
    memcpy(out + len + sizeof ip, payload.data, payload.len);
    return len + sizeof ip + payload.len;
}

static size_t write_arp_reply(const packet *p, char *out)
{
    struct ether_arp request;
    memcpy(&request, p->frame.data + ETH_HLEN, sizeof request);
    struct ether_arp reply = request;
    reply.arp_op = htons(ARPOP_REPLY);
    memcpy(reply.arp_sha, refuser_mac, ETH_ALEN);
    memcpy(reply.arp_spa, request.arp_tpa, sizeof reply.arp_spa);
    memcpy(reply.arp_tha, request.arp_sha, ETH_ALEN);
    memcpy(reply.arp_tpa, request.arp_spa, sizeof reply.arp_tpa);
    size_t len = write_ethernet(p, out);
    memcpy(out + len, &reply, sizeof reply);
    return len + sizeof reply;
}

/* As RFC 9293 has a closed port answer. */
static size_t write_reset(const packet *p, char *out)
{
    span segment = span_after(p->frame, ETH_HLEN + sizeof(struct iphdr));
    struct tcphdr tcp;
    if (!read_header(segment, &tcp, sizeof tcp) || tcp.rst)
        return 0;
    struct tcphdr reset = {
        .source = tcp.dest, .dest = tcp.source, .doff = sizeof tcp / 4, .rst = 1};
    if (tcp.ack) {
        reset.seq = tcp.ack_seq;
    } else {
        uint32_t len = (uint32_t)segment.len - tcp.doff * 4U + tcp.syn + tcp.fin;
        reset.ack = 1;
        reset.ack_seq = htonl(ntohl(tcp.seq) + len);
    }
    uint32_t from = p->destination.address;
    uint32_t to = p->source.address;
    uint32_t pseudo_header =
        (from >> 16) + (from & 0xFFFF) + (to >> 16) + (to & 0xFFFF) + IPPROTO_TCP + sizeof reset;
    reset.check = checksum(pseudo_header, &reset, sizeof reset);
    return write_ip(p, from, IPPROTO_TCP, (span){(const char *)&reset, sizeof reset}, out);
}

static size_t write_unreachable(const packet *p, char *out)
{
    struct {
        struct icmphdr header;
        char quoted[MAX_IPOPTLEN + sizeof(struct iphdr) + QUOTED_LEN];
    } message = {.header = {.type = ICMP_DEST_UNREACH, .code = ICMP_PORT_UNREACH}};
    span quoted = span_head(span_after(p->frame, ETH_HLEN), sizeof message.quoted);
    memcpy(message.quoted, quoted.data, quoted.len);
    size_t len = sizeof message.header + quoted.len;
    message.header.checksum = checksum(0, &message, len);
    return write_ip(p, NETWORK_HOST, IPPROTO_ICMP, (span){(const char *)&message, len}, out);
}

size_t packet_write_refusal(const packet *p, char out[PACKET_MAX_REFUSAL_LEN])
{
    switch (p->kind) {
    case PACKET_ARP_REQUEST:
        return write_arp_reply(p, out);
    case PACKET_TCP:
        return write_reset(p, out);
    case PACKET_UDP:
    case PACKET_PING:
    case PACKET_UNSUPPORTED:
        return write_unreachable(p, out);
    case PACKET_ARP_REPLY:
    case PACKET_IGNORED:
        break;
    }
    return 0;
}
