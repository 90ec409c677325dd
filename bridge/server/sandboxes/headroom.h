/* How much memory, and how many processes, the bridge and its sandboxes could still take. */
#pragma once

#include <stdint.h>

typedef struct {
    uint64_t free;
    uint64_t total; /* of the limit that has the least left */
} headroom;

/* Both heed the host's limit, and those of the bridge's own cgroup and the ones above it. */

/* In bytes. Cached files count as free. */
headroom headroom_of_memory(void);

/* Threads count as processes. */
headroom headroom_of_processes(void);
