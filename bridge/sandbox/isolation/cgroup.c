#include "sandbox/isolation/cgroup.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "sandbox/isolation/counters.h"

#include <inttypes.h>
#include <sys/stat.h>

enum { CPU_PERIOD_US = 100 * 1000, SETTLE_LIMIT_MS = 10 * 1000 };

struct cgroup {
    char *dirs[CGROUP_JOB_COUNT];
    bool is_v2[CGROUP_JOB_COUNT];
    /* Read so often that they are kept open; -1 until then. */
    int cpu_time_fd;
    int oom_events_fd;
};

cgroup *cgroup_new(const cgroup_layout *layout, const char *sandbox_id)
{
    cgroup *c = xalloc(sizeof *c);
    c->cpu_time_fd = c->oom_events_fd = -1;
    for (size_t job = 0; job < CGROUP_JOB_COUNT; job++) {
        const cgroup_parent *parent = &layout->parents[job];
        c->dirs[job] = *parent->dir ? xasprintf("%s/cellbridge-%s", parent->dir, sandbox_id) : NULL;
        c->is_v2[job] = parent->is_v2;
    }
    return c;
}

void cgroup_free(cgroup *c)
{
    if (!c)
        return;
    for (size_t job = 0; job < CGROUP_JOB_COUNT; job++)
        free(c->dirs[job]);
    fd_close(&c->cpu_time_fd);
    fd_close(&c->oom_events_fd);
    free(c);
}

bool cgroup_does(const cgroup *c, cgroup_job job)
{
    return c->dirs[job] != NULL;
}

/* One cgroup may do several jobs: true for the first of them. */
static bool is_distinct(const cgroup *c, size_t job)
{
    for (size_t earlier = 0; c->dirs[job] && earlier < job; earlier++) {
        if (c->dirs[earlier] && strcmp(c->dirs[earlier], c->dirs[job]) == 0)
            return false;
    }
    return c->dirs[job] != NULL;
}

static char *path_of(const cgroup *c, size_t job, const char *v1_name, const char *v2_name)
{
    return xasprintf("%s/%s", c->dirs[job], c->is_v2[job] ? v2_name : v1_name);
}

static bool set_number(const cgroup *c, cgroup_job job, const char *v1_name, const char *v2_name,
                       uint64_t number, error *err)
{
    if (!c->dirs[job])
        return true;
    AUTO_FREE char *path = path_of(c, job, v1_name, v2_name);
    AUTO_FREE char *text = xasprintf("%" PRIu64, number);
    return file_write(AT_FDCWD, path, span_of(text), 0, err);
}

static bool set_limits(const cgroup *c, const sandbox_limits *limits, error *err)
{
    uint64_t bytes = (uint64_t)limits->memory_mb * MIB;
    if (!set_number(c, CGROUP_MEMORY, "memory.limit_in_bytes", "memory.max", bytes, err))
        return false;
    /* These two fail harmlessly: the first on a host that does not account for swap, the second
     * under v1 where a parent's quota is the lower one. */
    set_number(c, CGROUP_MEMORY, "memory.memsw.limit_in_bytes", "memory.swap.max",
               c->is_v2[CGROUP_MEMORY] ? 0 : bytes, NULL);
    set_number(c, CGROUP_CPU, "cpu.cfs_quota_us", "cpu.max",
               (uint64_t)limits->cpu_count * CPU_PERIOD_US, NULL);
    return set_number(c, CGROUP_PIDS, "pids.max", "pids.max", limits->max_processes, err);
}

bool cgroup_create(cgroup *c, const sandbox_limits *limits, fd_list *members, error *err)
{
    for (size_t job = 0; job < CGROUP_JOB_COUNT; job++) {
        if (!is_distinct(c, job))
            continue;
        if (mkdir(c->dirs[job], 0755) < 0 && errno != EEXIST)
            return error_errno(err, errno, "make the cgroup %s", c->dirs[job]);
        /* Under v1 a lone thread joins through `tasks` without taking a host-wide lock. */
        AUTO_FREE char *path = path_of(c, job, "tasks", "cgroup.procs");
        int fd = open(path, O_WRONLY | O_CLOEXEC);
        if (fd < 0)
            return error_errno(err, errno, "open %s", path);
        members->fds[members->count++] = fd;
    }
    return set_limits(c, limits, err);
}

/* v1 gives no notice of a change of state, so waits are short sleeps that grow. */
static bool wait_longer(int64_t *waited_us)
{
    int64_t step_us = 50 + *waited_us / 4;
    usleep((useconds_t)step_us);
    *waited_us += step_us;
    return *waited_us < SETTLE_LIMIT_MS * 1000;
}

static bool ask_freezer(const cgroup *c, bool frozen, error *err)
{
    static const char *const words[2][2] = {{"THAWED", "FROZEN"}, {"0", "1"}};
    AUTO_FREE char *path = path_of(c, CGROUP_FREEZER, "freezer.state", "cgroup.freeze");
    return file_write(AT_FDCWD, path, span_of(words[c->is_v2[CGROUP_FREEZER]][frozen]), 0, err);
}

static bool is_frozen(const cgroup *c)
{
    AUTO_FREE char *path = path_of(c, CGROUP_FREEZER, "freezer.state", "cgroup.events");
    AUTO_BUFFER buffer state = {0};
    return file_read(AT_FDCWD, path, KIB, &state, NULL) &&
           strstr(buffer_string(&state), c->is_v2[CGROUP_FREEZER] ? "frozen 1" : "FROZEN");
}

bool cgroup_freeze(cgroup *c, bool frozen, error *err)
{
    if (!ask_freezer(c, frozen, err))
        return false;
    for (int64_t waited_us = 0; frozen && !is_frozen(c);) {
        if (!wait_longer(&waited_us)) {
            ask_freezer(c, false, NULL);
            return error_set(err, ERR_TIMEOUT, "the sandbox's processes would not stop");
        }
    }
    return true;
}

void cgroup_remove(cgroup *c)
{
    if (c->dirs[CGROUP_FREEZER])
        ask_freezer(c, false, NULL);
    int64_t waited_us = 0;
    for (size_t job = 0; job < CGROUP_JOB_COUNT; job++) {
        while (is_distinct(c, job) && rmdir(c->dirs[job]) < 0 && errno == EBUSY &&
               wait_longer(&waited_us)) {
        }
    }
}

static uint64_t read_counter(const cgroup *c, cgroup_job job, const char *v1_name,
                             const char *v2_name, const char *key)
{
    AUTO_FREE char *path = path_of(c, job, v1_name, v2_name);
    return counters_read(AT_FDCWD, path, key);
}

static int open_counter(const cgroup *c, cgroup_job job, const char *v1_name, const char *v2_name)
{
    AUTO_FREE char *path = path_of(c, job, v1_name, v2_name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

uint64_t cgroup_cpu_ns(cgroup *c)
{
    if (c->cpu_time_fd < 0)
        c->cpu_time_fd = open_counter(c, CGROUP_CPU_TIME, "cpuacct.usage", "cpu.stat");
    return c->is_v2[CGROUP_CPU_TIME] ? counters_read_open(c->cpu_time_fd, "usage_usec ") * 1000
                                     : counters_read_open(c->cpu_time_fd, "");
}

uint64_t cgroup_memory_bytes(const cgroup *c)
{
    return read_counter(c, CGROUP_MEMORY, "memory.usage_in_bytes", "memory.current", "");
}

uint64_t cgroup_cache_bytes(const cgroup *c)
{
    return read_counter(c, CGROUP_MEMORY, "memory.stat", "memory.stat",
                        c->is_v2[CGROUP_MEMORY] ? "file " : "cache ");
}

uint64_t cgroup_oom_kills(cgroup *c)
{
    if (c->oom_events_fd < 0)
        c->oom_events_fd = open_counter(c, CGROUP_MEMORY, "memory.oom_control", "memory.events");
    return counters_read_open(c->oom_events_fd, "oom_kill ");
}
