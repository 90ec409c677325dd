/* What cellbridge-network and the process that starts it agree on.
 *
 * The program gets a tap and a control stream. Each FRAME_JSON on the stream is a whole policy
 * (network_policy.h), answered by FRAME_END once it is in force. The program reads nothing from the
 * tap before the first. It ends when the stream does, and after a FRAME_ERROR.
 * A sandbox that outlives an upgrade starts the new program: only add to this. */
#pragma once

#define NETWORK_PROGRAM "cellbridge-network"

#define NETWORK_OWN_ADDRESS "10.0.2.100"
#define NETWORK_HOST_ADDRESS "10.0.2.2"

/* The same in host byte order, with their subnet and the resolver's address. */
enum {
    NETWORK_SUBNET = 0x0A000200,
    NETWORK_SUBNET_SIZE = 256,
    NETWORK_OWN = NETWORK_SUBNET + 100,
    NETWORK_HOST = NETWORK_SUBNET + 2,
    NETWORK_DNS = NETWORK_SUBNET + 3,
};

enum { NETWORK_TAP_FD = 3, NETWORK_CONTROL_FD = 4 };
enum { NETWORK_MTU = 65520, NETWORK_MAX_FRAME_LEN = 16 * 1024 * 1024 };
