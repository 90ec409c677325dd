/* gVisor has no out-of-memory killer, and Linux's would end the whole sandbox. This one acts
 * first, on the largest process. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

typedef struct {
    uint32_t memory_mb; /* for the owner to set; 0 for no limit */
    uint64_t uncounted_bytes;
    pid_t init;
    int events; /* see LAUNCH_FD_OOM_EVENTS */
    uint64_t kills;
} memory_watch;

/* What the zygotes hold by now is not the sandbox's. */
void memory_watch_start(memory_watch *w, pid_t init);

/* Returns the milliseconds in which the limit cannot be passed by much, or -1 if there is none. */
int memory_watch_look(memory_watch *w);
