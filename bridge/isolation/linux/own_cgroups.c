#include "isolation/linux/own_cgroups.h"

#include "base/alloc.h"
#include "base/file.h"

#include <sched.h>
#include <sys/param.h>

/* Empty if it cannot be read. */
static char *read_in(const char *dir, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/%s", dir, name);
    AUTO_BUFFER buffer text = {0};
    if (!file_read(AT_FDCWD, path, 64 * KIB, &text, NULL))
        buffer_clear(&text);
    return buffer_take_string(&text);
}

/* A line is NUMBER:CONTROLLERS:PATH, and v2's names no controller. v1 mounts a hierarchy under each
 * of its controllers' names. */
static const char *find_path(char *lines, const char *controller, bool *is_v2)
{
    const char *v2_path = "/";
    for (char *line; (line = strsep(&lines, "\n"));) {
        strsep(&line, ":");
        char *names = strsep(&line, ":");
        if (line && !*names)
            v2_path = line;
        for (const char *name; line && (name = strsep(&names, ","));) {
            if (strcmp(name, controller) == 0) {
                *is_v2 = false;
                return line;
            }
        }
    }
    *is_v2 = true;
    return v2_path;
}

/* In a container the mount may start part of the way down. Then the lower folders of this path do
 * not exist, and the container's own cgroup is found at the top. */
void own_cgroups_walk(const char *root, const char *controller, own_cgroups_visit *visit,
                      void *data)
{
    AUTO_FREE char *lines = read_in(root, "proc/self/cgroup");
    bool is_v2;
    const char *path = find_path(lines, controller, &is_v2);
    AUTO_FREE char *top =
        xasprintf("%s/sys/fs/cgroup%s%s", root, is_v2 ? "" : "/", is_v2 ? "" : controller);
    AUTO_FREE char *dir = xasprintf("%s%s", top, path);
    for (; strlen(dir) >= strlen(top); *strrchr(dir, '/') = '\0')
        visit(data, dir, is_v2);
}

/* No limit is "max" under v2, which reads as 0, and a huge number under v1. */
static void lower_memory(void *data, const char *dir, bool is_v2)
{
    uint64_t *bytes = data;
    AUTO_FREE char *text = read_in(dir, is_v2 ? "memory.max" : "memory.limit_in_bytes");
    uint64_t limit = strtoull(text, NULL, 10);
    if (limit > 0)
        *bytes = MIN(*bytes, limit);
}

uint64_t own_cgroups_memory_bytes(const char *root)
{
    uint64_t bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    own_cgroups_walk(root, "memory", lower_memory, &bytes);
    return bytes;
}

/* No quota is "max" under v2, and -1 under v1. v2 has the period after the quota. */
static void lower_cpus(void *data, const char *dir, bool is_v2)
{
    int64_t *count = data;
    AUTO_FREE char *quota = read_in(dir, is_v2 ? "cpu.max" : "cpu.cfs_quota_us");
    AUTO_FREE char *v1_period = is_v2 ? NULL : read_in(dir, "cpu.cfs_period_us");
    char *rest;
    int64_t quota_us = strtoll(quota, &rest, 10);
    int64_t period_us = strtoll(v1_period ?: rest, NULL, 10);
    if (quota_us > 0 && period_us > 0)
        *count = MIN(*count, (quota_us - 1) / period_us + 1);
}

uint32_t own_cgroups_cpu_count(const char *root)
{
    cpu_set_t cpus;
    sched_getaffinity(0, sizeof cpus, &cpus);
    int64_t count = CPU_COUNT(&cpus);
    own_cgroups_walk(root, "cpu", lower_cpus, &count);
    return (uint32_t)count;
}
