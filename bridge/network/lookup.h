/* Resolving a name as the host does. It blocks. */
#pragma once

#include "protocol/ip_address.h"

enum { LOOKUP_MAX_ADDRESSES = 32 };

typedef struct {
    /* As the sandbox sees them, so the host's loopback is NETWORK_HOST. */
    ip_address addresses[LOOKUP_MAX_ADDRESSES];
    size_t count;
    int failure; /* getaddrinfo's */
} lookup;

lookup lookup_name(const char *name, int family);
