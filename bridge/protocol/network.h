/* What cellbridge-network and the process that starts it agree on.
 *
 * The program gets a descriptor with one Ethernet frame to a read, a control stream, and a file in
 * memory for its report (network_report.h). Each FRAME_JSON on the stream is a whole policy
 * (network_policy.h), answered by FRAME_END once it is in force. The program reads no
 * frame before the first. It ends when the stream does, and after a FRAME_ERROR.
 * A sandbox that outlives an upgrade starts the new program: only add to this. */
#pragma once

#define NETWORK_PROGRAM "cellbridge-network"

/* The sandbox's address, and the gateway of its default route. */
#define NETWORK_OWN_ADDRESS "10.0.2.100"
#define NETWORK_HOST_ADDRESS "10.0.2.2"

/* The same in host byte order, with their subnet and the resolver's address. */
enum {
    NETWORK_SUBNET = 0x0A000200,
    NETWORK_SUBNET_SIZE = 256,
    NETWORK_OWN = NETWORK_SUBNET + 100,
    NETWORK_HOST = NETWORK_SUBNET + 2,
    NETWORK_DNS = NETWORK_SUBNET + 3,
    /* Stands for any name that only an upstream proxy can resolve. */
    NETWORK_UNRESOLVED = NETWORK_SUBNET + 4,
};

/* The same for IPv6. With a unique local address, programs prefer IPv4 where a name has both. */
#define NETWORK_OWN_ADDRESS6 "fdcb:0:0:2::100"
#define NETWORK_HOST_ADDRESS6 "fdcb:0:0:2::2"
#define NETWORK_SUBNET6 ((unsigned __int128)0xFDCB000000000002 << 64)
#define NETWORK_OWN6 (NETWORK_SUBNET6 + 0x100)
#define NETWORK_HOST6 (NETWORK_SUBNET6 + 2)
enum { NETWORK_PREFIX_LEN6 = 64 };

enum { NETWORK_TAP_FD = 3, NETWORK_CONTROL_FD = 4, NETWORK_REPORT_FD = 5 };
enum { NETWORK_MTU = 65520, NETWORK_MAX_FRAME_LEN = 16 * 1024 * 1024 };
