#include "server/sandboxes/headroom.h"

#include "base/alloc.h"
#include "base/file.h"
#include "isolation/linux/counters.h"
#include "isolation/linux/own_cgroups.h"

#include <stdio.h>
#include <sys/param.h>

/* The files of one controller, under one version of cgroups. */
typedef struct {
    const char *limit;
    const char *usage;
    const char *cache_keys[2]; /* in memory.stat */
} controller_files;

static uint64_t less(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

static uint64_t read_in(const char *dir, const char *name, const char *key)
{
    AUTO_FREE char *path = xasprintf("%s/%s", dir, name);
    return counters_read(AT_FDCWD, path, key);
}

typedef struct {
    const controller_files *v1;
    const controller_files *v2;
    uint64_t host_total;
    headroom room;
} search;

static void heed_cgroup(void *data, const char *dir, bool is_v2)
{
    search *s = data;
    const controller_files *files = is_v2 ? s->v2 : s->v1;
    /* No limit reads as 0 under v2, and as a huge number under v1. */
    uint64_t limit = read_in(dir, files->limit, "");
    if (limit == 0 || limit >= s->host_total)
        return;
    uint64_t used = read_in(dir, files->usage, "");
    for (size_t i = 0; i < ARRAY_LEN(files->cache_keys) && files->cache_keys[i]; i++)
        used = less(used, read_in(dir, "memory.stat", files->cache_keys[i]));
    if (less(limit, used) < s->room.free)
        s->room = (headroom){less(limit, used), limit};
}

static headroom heed_cgroups(headroom host, const char *controller, const controller_files *v1,
                             const controller_files *v2)
{
    search s = {v1, v2, host.total, host};
    own_cgroups_walk("", controller, heed_cgroup, &s);
    return s.room;
}

headroom headroom_of_memory(void)
{
    static const controller_files v1 = {"memory.limit_in_bytes",
                                        "memory.usage_in_bytes",
                                        {"total_active_file ", "total_inactive_file "}};
    static const controller_files v2 = {
        "memory.max", "memory.current", {"active_file ", "inactive_file "}};
    uint64_t total = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    /* A figure that cannot be read is no reason to hibernate anything. */
    uint64_t available = counters_read(AT_FDCWD, "/proc/meminfo", "MemAvailable:") * KIB ?: total;
    headroom host = {available, total};
    return heed_cgroups(host, "memory", &v1, &v2);
}

static uint64_t count_host_threads(void)
{
    AUTO_BUFFER buffer text = {0};
    const char *slash = file_read(AT_FDCWD, "/proc/loadavg", KIB, &text, NULL)
                            ? strchr(buffer_string(&text), '/')
                            : NULL;
    return slash ? strtoull(slash + 1, NULL, 10) : 0;
}

headroom headroom_of_processes(void)
{
    static const controller_files files = {.limit = "pids.max", .usage = "pids.current"};
    uint64_t pids = counters_read(AT_FDCWD, "/proc/sys/kernel/pid_max", "") ?: UINT32_MAX;
    uint64_t threads = counters_read(AT_FDCWD, "/proc/sys/kernel/threads-max", "") ?: UINT32_MAX;
    uint64_t total = MIN(pids, threads);
    return heed_cgroups((headroom){less(total, count_host_threads()), total}, "pids", &files,
                        &files);
}
