/* The server's listening socket. */
#pragma once

#include "base/error.h"

#include <stdint.h>

typedef struct {
    int fd;
    uint16_t port;
    char url[96];
} listener;

/* Listens on "IPV4:PORT", "[IPV6]:PORT" or "localhost:PORT". Port 0 picks a free one.
 * Accepted sockets inherit its options: no Nagle delay, and a deadline for a silent peer. */
MUST_CHECK bool listener_open(listener *l, const char *address, error *err);
