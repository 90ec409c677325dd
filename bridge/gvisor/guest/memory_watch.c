#include "gvisor/guest/memory_watch.h"

#include "gvisor/guest/group.h"
#include "isolation/linux/counters.h"
#include "protocol/gvisor.h"
#include "protocol/shim.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/sysinfo.h>

enum {
    FASTEST_MB_PER_MS = 4,
    KB_PER_TASK = 512, /* what gVisor spends on one, outside the memory that it reports */
    /* Its own pages, a kernel's copy of them, and as much that gVisor's coarse pages waste. */
    ZYGOTE_COPIES = 3,
    SHORTEST_WAIT_MS = 10,
    LONGEST_WAIT_MS = 1000,
};

/* With files in memory. This has gVisor go through its pages. */
static uint64_t anonymous_bytes(void)
{
    return counters_read(AT_FDCWD, "/proc/meminfo", "AnonPages:") * KIB;
}

/* Exact only from `limit_bytes` on, since the quick figure counts mapped files too. */
static uint64_t measure_bytes(uint64_t limit_bytes)
{
    struct sysinfo memory = {0};
    sysinfo(&memory);
    uint64_t task_bytes = memory.procs * KB_PER_TASK * KIB;
    uint64_t quick_bytes = task_bytes + memory.totalram - memory.freeram;
    return memory.freeram > 0 && quick_bytes < limit_bytes ? quick_bytes
                                                           : task_bytes + anonymous_bytes();
}

void memory_watch_start(memory_watch *w, pid_t init)
{
    uint64_t zygote_bytes = measure_bytes(UINT64_MAX);
    w->uncounted_bytes = MIN(ZYGOTE_COPIES * zygote_bytes, GVISOR_ZYGOTE_MEMORY_MB * MIB);
    w->init = init;
    w->events = memfd_create("oom", MFD_CLOEXEC);
}

int memory_watch_look(memory_watch *w)
{
    if (w->memory_mb == 0)
        return -1;
    uint64_t limit_bytes = w->memory_mb * MIB + w->uncounted_bytes;
    uint64_t used_bytes = measure_bytes(limit_bytes);
    if (used_bytes <= limit_bytes) {
        uint64_t wait_ms = (limit_bytes - used_bytes) / MIB / FASTEST_MB_PER_MS;
        return (int)MAX(SHORTEST_WAIT_MS, MIN(wait_ms, LONGEST_WAIT_MS));
    }
    /* First, so that the supervisor finds it when it hears of the death. */
    lseek(w->events, 0, SEEK_SET);
    dprintf(w->events, OOM_KILLS_KEY "%" PRIu64 "\n", ++w->kills);
    return group_kill_largest(GROUP_SANDBOX, w->init) ? SHORTEST_WAIT_MS : LONGEST_WAIT_MS;
}
