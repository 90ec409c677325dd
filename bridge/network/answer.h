/* The frames that this program writes itself. Each is appended to `out`. */
#pragma once

#include "base/buffer.h"
#include "network/packet.h"

/* The frame that makes the sender give up at once, if there is one: a TCP reset or an ICMP error.
 * An ARP request is granted, so that the packet which waits for it comes to be judged. */
void answer_refuse(const packet *p, buffer *out);

/* For a PACKET_UDP. */
void answer_datagram(const packet *p, span data, buffer *out);
