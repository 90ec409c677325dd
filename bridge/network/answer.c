#include "network/answer.h"

#include "protocol/network.h"

#include <netinet/icmp6.h>
#include <netinet/if_ether.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

/* An ICMP error quotes the IP header and 8 bytes more. */
enum { MAX_QUOTED_LEN = MAX_IPOPTLEN + sizeof(struct iphdr) + 8 };

static const uint8_t own_mac[ETH_ALEN] = {0x52, 0x55, 10, 0, 2, 2};

/* RFC 1071, in network byte order. `sum` is that of any pseudo-header. */
static uint16_t checksum(uint32_t sum, const void *data, size_t len)
{
    for (size_t i = 0; i < len; i++)
        sum += (uint32_t)((const uint8_t *)data)[i] << (i % 2 ? 0 : 8);
    while (sum >> 16)
        sum = (sum & 0xFFFF) + (sum >> 16);
    return htons((uint16_t)~sum);
}

/* The 0xFFFF in a mapped IPv4 address is a zero to this kind of sum. */
static uint32_t sum_of(ip_address address)
{
    uint32_t sum = 0;
    for (; address; address >>= 16)
        sum += (uint16_t)address;
    return sum;
}

static void add_ethernet(const packet *p, buffer *out)
{
    struct ethhdr ethernet;
    memcpy(&ethernet, p->frame.data, sizeof ethernet);
    memcpy(ethernet.h_dest, ethernet.h_source, ETH_ALEN);
    memcpy(ethernet.h_source, own_mac, ETH_ALEN);
    buffer_append(out, &ethernet, sizeof ethernet);
}

static void add_ip(ip_address from, ip_address to, uint8_t protocol, size_t len, buffer *out)
{
    if (ip_is_v4(to)) {
        struct iphdr ip = {.version = IPVERSION,
                           .ihl = sizeof ip / 4,
                           .tot_len = htons((uint16_t)(sizeof ip + len)),
                           .ttl = IPDEFTTL,
                           .protocol = protocol,
                           .saddr = htonl((uint32_t)from),
                           .daddr = htonl((uint32_t)to)};
        buffer_append(out, &ip, sizeof ip);
        char *header = out->data + out->len - sizeof ip;
        uint16_t sum = checksum(0, header, sizeof ip);
        memcpy(header + offsetof(struct iphdr, check), &sum, sizeof sum);
    } else {
        struct ip6_hdr ip = {.ip6_flow = htonl(6U << 28),
                             .ip6_plen = htons((uint16_t)len),
                             .ip6_nxt = protocol,
                             .ip6_hlim = IPDEFTTL,
                             .ip6_src = ip_to_bytes(from),
                             .ip6_dst = ip_to_bytes(to)};
        buffer_append(out, &ip, sizeof ip);
    }
}

typedef struct {
    ip_address from;
    span header;
    span data;
    size_t checksum_at; /* in the header */
    uint8_t protocol;
} segment;

static void add_segment(const packet *p, segment s, buffer *out)
{
    size_t len = s.header.len + s.data.len;
    add_ethernet(p, out);
    add_ip(s.from, p->source.address, s.protocol, len, out);
    buffer_add(out, s.header);
    buffer_add(out, s.data);
    uint32_t pseudo_header =
        sum_of(s.from) + sum_of(p->source.address) + s.protocol + (uint32_t)len;
    char *start = out->data + out->len - len;
    uint16_t sum = checksum(s.protocol == IPPROTO_ICMP ? 0 : pseudo_header, start, len);
    memcpy(start + s.checksum_at, &sum, sizeof sum);
}

static void add_arp_reply(const packet *p, buffer *out)
{
    struct ether_arp request;
    memcpy(&request, p->frame.data + ETH_HLEN, sizeof request);
    struct ether_arp reply = request;
    reply.arp_op = htons(ARPOP_REPLY);
    memcpy(reply.arp_sha, own_mac, ETH_ALEN);
    memcpy(reply.arp_spa, request.arp_tpa, sizeof reply.arp_spa);
    memcpy(reply.arp_tha, request.arp_sha, ETH_ALEN);
    memcpy(reply.arp_tpa, request.arp_spa, sizeof reply.arp_tpa);
    add_ethernet(p, out);
    buffer_append(out, &reply, sizeof reply);
}

/* As RFC 9293 has a closed port answer. */
static void add_reset(const packet *p, buffer *out)
{
    struct tcphdr tcp;
    memcpy(&tcp, p->segment.data, sizeof tcp);
    struct tcphdr reset = {
        .source = tcp.dest, .dest = tcp.source, .doff = sizeof tcp / 4, .rst = 1};
    if (tcp.ack) {
        reset.seq = tcp.ack_seq;
    } else {
        reset.ack = 1;
        reset.ack_seq = htonl(ntohl(tcp.seq) + (uint32_t)p->data.len + tcp.syn + tcp.fin);
    }
    add_segment(p,
                (segment){p->destination.address,
                          {(const char *)&reset, sizeof reset},
                          SPAN(""),
                          offsetof(struct tcphdr, check),
                          IPPROTO_TCP},
                out);
}

/* The two kinds of ICMP have headers of one shape. */
static void add_unreachable(const packet *p, buffer *out)
{
    bool is_v4 = ip_is_v4(p->source.address);
    struct icmphdr icmp = {.type = is_v4 ? ICMP_DEST_UNREACH : ICMP6_DST_UNREACH,
                           .code = is_v4 ? ICMP_PORT_UNREACH : ICMP6_DST_UNREACH_NOPORT};
    add_segment(p,
                (segment){is_v4 ? IP_V4(NETWORK_HOST) : NETWORK_HOST6,
                          {(const char *)&icmp, sizeof icmp},
                          span_head(span_after(p->frame, ETH_HLEN), MAX_QUOTED_LEN),
                          offsetof(struct icmphdr, checksum),
                          is_v4 ? IPPROTO_ICMP : IPPROTO_ICMPV6},
                out);
}

void answer_refuse(const packet *p, buffer *out)
{
    switch (p->kind) {
    case PACKET_ARP_REQUEST:
        add_arp_reply(p, out);
        break;
    case PACKET_TCP:
        if (!p->is_tcp_reset)
            add_reset(p, out);
        break;
    case PACKET_UDP:
    case PACKET_PING:
    case PACKET_UNSUPPORTED:
        add_unreachable(p, out);
        break;
    case PACKET_ARP_REPLY:
    case PACKET_NEIGHBOUR:
    case PACKET_IGNORED:
        break;
    }
}

void answer_datagram(const packet *p, span data, buffer *out)
{
    struct udphdr udp = {.source = htons(p->destination.port),
                         .dest = htons(p->source.port),
                         .len = htons((uint16_t)(sizeof udp + data.len))};
    add_segment(p,
                (segment){p->destination.address,
                          {(const char *)&udp, sizeof udp},
                          data,
                          offsetof(struct udphdr, check),
                          IPPROTO_UDP},
                out);
}
