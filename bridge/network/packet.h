/* Reading Ethernet frames, which may hold anything, and writing the answers that refuse them. */
#pragma once

#include "base/span.h"

#include <stdint.h>

typedef enum {
    PACKET_IGNORED, /* malformed, or of a kind that is neither carried nor answered */
    PACKET_ARP_REQUEST,
    PACKET_ARP_REPLY,
    PACKET_TCP,
    PACKET_UDP,
    PACKET_PING,
    PACKET_UNSUPPORTED, /* IPv4 with options, in fragments, or of another protocol */
} packet_kind;

/* In host byte order. The port is 0 where there is none. */
typedef struct {
    uint32_t address;
    uint16_t port;
} endpoint;

typedef struct {
    packet_kind kind;
    endpoint source;
    endpoint destination;
    bool is_tcp_syn;
    bool is_tcp_reset;
    span frame; /* less any padding */
} packet;

enum { PACKET_MAX_REFUSAL_LEN = 128 };

packet packet_parse(span frame);

/* Writes the frame that makes the sender give up at once, and returns its length, or 0 for none.
 * That is a TCP reset or an ICMP error. An ARP request is granted, so that the packet which waits
 * for it comes to be refused. */
size_t packet_write_refusal(const packet *p, char out[PACKET_MAX_REFUSAL_LEN]);
