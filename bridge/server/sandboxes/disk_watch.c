#include "server/sandboxes/disk_watch.h"

#include "base/file.h"
#include "base/shrinkage.h"
#include "protocol/disk_bar.h"
#include "protocol/supervisor.h"
#include "server/sandboxes/disk.h"
#include "server/sandboxes/private.h"

enum { INTERVAL_MS = 1000, NOTABLE_BYTES = 256 * 1024 * 1024 };

void disk_watch_alert(sandbox *s)
{
    uint64_t now_ms = uv_now(s->registry->loop);
    if (!s->watch || s->state != SANDBOX_RUNNING || now_ms - s->alerted_ms < INTERVAL_MS)
        return;
    s->alerted_ms = now_ms;
    sandbox_tell(s, OP_USAGE);
}

static bool may_take_space(const char *op)
{
    static const char *const takers[] = {"upload", "process.Process/Start",
                                         "filesystem.Filesystem/MakeDir",
                                         "filesystem.Filesystem/Move"};
    for (size_t i = 0; op && i < ARRAY_LEN(takers); i++) {
        if (strcmp(op, takers[i]) == 0)
            return true;
    }
    return false;
}

bool disk_watch_admit(sandbox *s, const json_t *call, error *err)
{
    if (!may_take_space(json_get_string(call, "op")))
        return true;
    disk_watch_alert(s);
    AUTO_FD int dir = file_open_dir(AT_FDCWD, s->dir, NULL);
    return dir < 0 || disk_bar_check(dir, err);
}

static void check_free_space(uv_timer_t *timer)
{
    registry *r = timer->data;
    bool shrunk = shrinkage_note(&r->noted_free_bytes, disk_free_bytes(r), NOTABLE_BYTES);
    if (!r->config->host.memory_cgroup &&
        shrinkage_note(&r->noted_free_memory_bytes, uv_get_free_memory(), NOTABLE_BYTES))
        shrunk = true;
    for (sandbox *s = NULL; shrunk && (s = registry_next(r, s));) {
        if (s->watch && s->state == SANDBOX_RUNNING)
            sandbox_tell(s, OP_CHECK_LIMITS);
    }
}

void disk_watch_start(registry *r)
{
    uv_timer_init(r->loop, &r->disk_timer);
    r->disk_timer.data = r;
    uv_timer_start(&r->disk_timer, check_free_space, 0, INTERVAL_MS);
}
