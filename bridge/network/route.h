/* Asking the host's routing table. Nothing is remembered, so no answer is out of date. */
#pragma once

#include "base/error.h"
#include "protocol/ip_address.h"

typedef enum {
    ROUTE_LOCAL, /* the host's own addresses, broadcasts, its IPv6 networks, and any failure */
    ROUTE_NONE,
    ROUTE_LEAVES,
} route_kind;

/* A socket for route_find, or -1. */
int route_open(error *err);

route_kind route_find(int routes, ip_address address);

/* A socket that becomes readable when the table has changed, or -1. */
int route_watch(error *err);
void route_discard_changes(int watch);
