/* Asking the host's routing table. Nothing is remembered, so no answer is out of date. */
#pragma once

#include "base/error.h"

#include <stdint.h>

/* A socket for route_leaves_host, or -1. */
int route_open(error *err);

/* False for the host's own addresses, broadcasts, what it has no route to, and on any failure. */
bool route_leaves_host(int routes, uint32_t address);

/* A socket that becomes readable when the table has changed, or -1. */
int route_watch(error *err);
void route_discard_changes(int watch);
