#include "server/sandboxes/headroom.h"

#include "base/alloc.h"
#include "base/file.h"
#include "isolation/linux/counters.h"

#include <stdio.h>
#include <sys/param.h>

#define CGROUP_ROOT "/sys/fs/cgroup"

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

static void heed_cgroup(headroom *room, const char *dir, const controller_files *files,
                        uint64_t host_total)
{
    /* No limit reads as 0 under v2, and as a huge number under v1. */
    uint64_t limit = read_in(dir, files->limit, "");
    if (limit == 0 || limit >= host_total)
        return;
    uint64_t used = read_in(dir, files->usage, "");
    for (size_t i = 0; i < ARRAY_LEN(files->cache_keys) && files->cache_keys[i]; i++)
        used = less(used, read_in(dir, "memory.stat", files->cache_keys[i]));
    if (less(limit, used) < room->free)
        *room = (headroom){less(limit, used), limit};
}

/* In a container the mount may start part of the way down. Then the lower folders of this path do
 * not exist, and the container's own cgroup is found at the top. */
static headroom heed_cgroups(headroom host, const char *controller, const controller_files *v1,
                             const controller_files *v2)
{
    AUTO_BUFFER buffer text = {0};
    if (!file_read(AT_FDCWD, "/proc/self/cgroup", 64 * KIB, &text, NULL))
        return host;
    AUTO_FREE char *v1_label = xasprintf(":%s:/", controller);
    const char *v1_line = strstr(buffer_string(&text), v1_label);
    const char *path = strchr(v1_line ?: strstr(buffer_string(&text), "::/") ?: "/", '/');
    AUTO_FREE char *dir = xasprintf(CGROUP_ROOT "%s%s%.*s", v1_line ? "/" : "",
                                    v1_line ? controller : "", (int)strcspn(path, "\n"), path);
    headroom room = host;
    for (; strlen(dir) >= strlen(CGROUP_ROOT); *strrchr(dir, '/') = '\0')
        heed_cgroup(&room, dir, v1_line ? v1 : v2, host.total);
    return room;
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
