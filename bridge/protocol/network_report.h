/* What cellbridge-network tells of a sandbox, since that sandbox's processes last started.
 *
 * It lies in a file in memory, so that it outlasts the program, and the shim passes it on without
 * reading it. The program reads hostile packets: the server trusts no byte of it. */
#pragma once

#include "protocol/domain.h"

enum { NETWORK_KEPT_REFUSALS = 128 };

typedef struct {
    int64_t time_us;
    uint16_t port;
    char protocol[6];
    char reason[112];
    char host[DOMAIN_SIZE];
} network_refusal;

typedef struct {
    uint64_t sent_bytes; /* the data in TCP, UDP and ping packets that passed */
    uint64_t refusal_count;
    network_refusal refusals[NETWORK_KEPT_REFUSALS]; /* a ring */
} network_report;

/* {sent_bytes, refusal_count, refusals: [{number, time_us, protocol, host, port, reason}]}, the
 * oldest first. Numbers begin at 1. Missing bytes count as zeros. */
json_t *network_report_to_json(span bytes);
