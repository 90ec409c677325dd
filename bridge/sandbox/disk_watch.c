#include "sandbox/disk_watch.h"

#include "sandbox/disk.h"
#include "supervisor/protocol.h"

enum { INTERVAL_MS = 1000, NOTABLE_BYTES = 256 * 1024 * 1024 };

void disk_watch_alert(sandbox *s)
{
    uint64_t now_ms = uv_now(s->registry->loop);
    if (!s->watch || s->state != SANDBOX_RUNNING || now_ms - s->alerted_ms < INTERVAL_MS)
        return;
    s->alerted_ms = now_ms;
    sandbox_tell(s, OP_USAGE);
}

static bool has_shrunk(uint64_t *noted_bytes, uint64_t free_bytes)
{
    bool shrunk = free_bytes + NOTABLE_BYTES < *noted_bytes;
    if (shrunk || free_bytes > *noted_bytes)
        *noted_bytes = free_bytes;
    return shrunk;
}

static void check_free_space(uv_timer_t *timer)
{
    registry *r = timer->data;
    bool shrunk = has_shrunk(&r->noted_free_bytes, disk_free_bytes(r));
    if (!r->config->host.memory_cgroup &&
        has_shrunk(&r->noted_free_memory_bytes, uv_get_free_memory()))
        shrunk = true;
    for (sandbox *s = NULL; shrunk && (s = registry_next(r, s));)
        disk_watch_alert(s);
}

void disk_watch_start(registry *r)
{
    uv_timer_init(r->loop, &r->disk_timer);
    r->disk_timer.data = r;
    uv_timer_start(&r->disk_timer, check_free_space, 0, INTERVAL_MS);
}
