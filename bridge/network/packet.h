/* Reading Ethernet frames, which may hold anything. */
#pragma once

#include "base/span.h"
#include "protocol/ip_address.h"

typedef enum {
    PACKET_IGNORED, /* malformed, or of a kind that is neither carried nor answered */
    PACKET_ARP_REQUEST,
    PACKET_ARP_REPLY,
    PACKET_NEIGHBOUR, /* IPv6's ARP. The destination is the address that it asks or tells of. */
    PACKET_TCP,
    PACKET_UDP,
    PACKET_PING,
    PACKET_UNSUPPORTED, /* with options or extension headers, in fragments, or of another protocol
                         */
} packet_kind;

/* The port is 0 where there is none. */
typedef struct {
    ip_address address;
    uint16_t port;
} endpoint;

typedef struct {
    endpoint source;
    endpoint destination;
    span frame;   /* less any padding */
    span segment; /* what follows the IP header */
    span data;    /* what follows the TCP, UDP or ICMP header */
    packet_kind kind;
    bool is_tcp_syn;
    bool is_tcp_reset;
} packet;

packet packet_parse(span frame);
