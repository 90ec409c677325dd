#include "network/resolved_names.h"

#include "base/alloc.h"
#include "base/clock.h"

#include <string.h>

const resolved_name *resolved_names_next(const resolved_names *table, ip_address address,
                                         const resolved_name *previous)
{
    const resolved_name *entry = previous ? previous + 1 : table->entries;
    for (; entry < table->entries + table->count; entry++) {
        if (entry->address == address)
            return entry;
    }
    return NULL;
}

const resolved_name *resolved_names_find(const resolved_names *table, const char *name,
                                         ip_address address)
{
    const resolved_name *entry = NULL;
    while ((entry = resolved_names_next(table, address, entry)) && strcmp(entry->name, name) != 0) {
    }
    return entry;
}

static resolved_name *make_room(resolved_names *table)
{
    if (table->count < RESOLVED_NAMES_KEPT)
        return &table->entries[table->count++];
    resolved_name *oldest = table->entries;
    for (size_t i = 1; i < table->count; i++)
        oldest = table->entries[i].time_ms < oldest->time_ms ? &table->entries[i] : oldest;
    return oldest;
}

void resolved_names_add(resolved_names *table, const char *name, ip_address address)
{
    resolved_name *entry =
        (resolved_name *)resolved_names_find(table, name, address) ?: make_room(table);
    free(entry->name);
    *entry = (resolved_name){address, xstrdup(name), clock_monotonic_ms()};
}
