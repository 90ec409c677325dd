/* Which names the sandbox has been told are at which addresses. The oldest are forgotten first. */
#pragma once

#include "protocol/ip_address.h"

enum { RESOLVED_NAMES_KEPT = 4096 };

typedef struct {
    ip_address address;
    char *name;
    int64_t time_ms; /* of the last lookup, by the monotonic clock */
} resolved_name;

/* All zeros is an empty table. */
typedef struct {
    resolved_name entries[RESOLVED_NAMES_KEPT];
    size_t count;
} resolved_names;

void resolved_names_add(resolved_names *table, const char *name, ip_address address);

/* Walks the names of an address. NULL gives the first, and follows the last. */
const resolved_name *resolved_names_next(const resolved_names *table, ip_address address,
                                         const resolved_name *previous);

const resolved_name *resolved_names_find(const resolved_names *table, const char *name,
                                         ip_address address);
