#include "supervisor/guest/resource_watch.h"

#include "base/alloc.h"
#include "base/log.h"

#include <sys/param.h>

enum {
    SHORTEST_TICK_MS = 10,
    FIRST_TICK_MS = 50,
    TICK_MS = 250,
    IDLE_AFTER_MS = 2000,
    IDLE_MEMORY_TICK_MS = 1000,
    IDLE_TICK_MS = 30 * 1000, /* a thousand idle sandboxes then take under a hundredth of a core */
    /* A large process takes this long, at most, to die of a kill. */
    BLAME_MS = 2000,
    /* Room for several copies of the largest message. */
    MAX_OWN_BYTES = 1536 * 1024 * 1024,
    MAX_OWN_LOG_BYTES = 4 * 1024 * 1024,
};

struct resource_watch {
    guest *guest;
    disk_watch *disk;
    countdown tick;
    int64_t idle_from_ms;
    bool is_idle;
    uint64_t cpu_ns;
    size_t running_cells;
    uint64_t cells_begun;
    int64_t next_police_ms;
    watch_verdict verdict;
    int64_t verdict_until_ms;
};

static int64_t now_ms(const resource_watch *w)
{
    return countdown_clock_now_ms(guest_clock(w->guest));
}

static void kill_all(resource_watch *w, watch_verdict verdict, const char *limit)
{
    log_warning("limit_exceeded", "limit", limit);
    w->verdict = verdict;
    w->verdict_until_ms = now_ms(w) + BLAME_MS;
    shim_link_tell(guest_shim(w->guest), SHIM_KILL_PROCESSES);
}

static void on_disk_excess(void *owner, disk_excess cause)
{
    static const watch_verdict verdicts[] = {[EXCESS_OF_SANDBOX] = VERDICT_DISK_LIMIT,
                                             [EXCESS_OF_VOLUME] = VERDICT_VOLUME_LIMIT,
                                             [EXCESS_OF_HOST] = VERDICT_HOST_DISK};
    kill_all(owner, verdicts[cause], "disk");
}

/* libzmq bounds a frame but not a message, and lets go of one that never ends only when its sender
 * is gone. */
static void watch_own_use(resource_watch *w)
{
    if (alloc_bytes_in_use() > MIN(MAX_OWN_BYTES, guest_limits(w->guest)->memory_mb * MIB / 4 * 3))
        kill_all(w, VERDICT_FLOOD, "supervisor_memory");
    if (lseek(STDERR_FILENO, 0, SEEK_END) > MAX_OWN_LOG_BYTES && ftruncate(STDERR_FILENO, 0) == 0)
        log_warning("log_emptied");
}

static void police_memory(resource_watch *w)
{
    const shim_link *shim = guest_shim(w->guest);
    if (!shim->polices_memory || now_ms(w) < w->next_police_ms)
        return;
    w->next_police_ms = now_ms(w) + TICK_MS;
    shim_link_tell(shim, SHIM_POLICE_MEMORY);
}

static void on_tick(void *owner)
{
    resource_watch *w = owner;
    const shim_link *shim = guest_shim(w->guest);
    bool has_run = false;
    if (shim->polices_memory || shim->polices_disk) {
        uint64_t cpu_ns = shim_link_number(shim, SHIM_CPU_NS);
        has_run = TAKE_VALUE(w->cpu_ns, cpu_ns) != cpu_ns;
    }
    if (has_run || w->running_cells > 0)
        w->idle_from_ms = now_ms(w) + IDLE_AFTER_MS;
    w->is_idle = now_ms(w) >= w->idle_from_ms;
    if (!w->is_idle)
        police_memory(w);
    watch_own_use(w);

    /* The nearer a limit is, the sooner the next look. */
    int64_t lasts_ms = disk_watch_look(w->disk, has_run || w->running_cells > 0);
    int64_t idle_ms = shim->polices_memory ? IDLE_MEMORY_TICK_MS : IDLE_TICK_MS;
    int64_t delay_ms = w->is_idle ? MAX(TICK_MS, MIN(lasts_ms, idle_ms))
                                  : MAX(SHORTEST_TICK_MS, MIN(lasts_ms, TICK_MS));
    countdown_start(&w->tick, guest_clock(w->guest), delay_ms, on_tick, w);
}

resource_watch *resource_watch_new(guest *g, bool has_files)
{
    resource_watch *w = xalloc(sizeof *w);
    *w = (resource_watch){g, disk_watch_new(g, has_files, on_disk_excess, w), .is_idle = true};
    resource_watch_wake(w);
    return w;
}

void resource_watch_wake(resource_watch *w)
{
    w->idle_from_ms = now_ms(w) + IDLE_AFTER_MS;
    /* A sooner look would compete with a short cell. */
    if (TAKE_VALUE(w->is_idle, false))
        countdown_start(&w->tick, guest_clock(w->guest), FIRST_TICK_MS, on_tick, w);
}

void resource_watch_begin_cell(resource_watch *w)
{
    w->running_cells++;
    w->cells_begun++;
    resource_watch_wake(w);
}

void resource_watch_end_cell(resource_watch *w)
{
    w->running_cells--;
}

uint64_t resource_watch_cells_begun(const resource_watch *w)
{
    return w->cells_begun;
}

size_t resource_watch_running_cells(const resource_watch *w)
{
    return w->running_cells;
}

watch_verdict resource_watch_verdict(const resource_watch *w)
{
    return now_ms(w) < w->verdict_until_ms ? w->verdict : VERDICT_NONE;
}

disk_watch *resource_watch_disk(const resource_watch *w)
{
    return w->disk;
}
