#include "isolation/linux/cgroup.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/id.h"
#include "isolation/linux/counters.h"

#include <inttypes.h>
#include <sys/stat.h>

enum { CPU_PERIOD_US = 100 * 1000, SETTLE_LIMIT_MS = 10 * 1000 };

/* Under v2 one hierarchy does every job, and only the memory limit is to take in the helpers. */
#define CODE "/code"
#define HELPERS "/helpers"

struct cgroup {
    char *dirs[CGROUP_JOB_COUNT];
    bool is_v2[CGROUP_JOB_COUNT];
    char *v2_dir;    /* the parent of CODE and HELPERS, or NULL */
    int cpu_time_fd; /* read so often that it is kept open; -1 until then */
};

cgroup *cgroup_new(const cgroup_layout *layout, const char *name)
{
    cgroup *c = xalloc(sizeof *c);
    c->cpu_time_fd = -1;
    const cgroup_parent *memory = &layout->parents[CGROUP_MEMORY];
    c->v2_dir = memory->is_v2 ? xasprintf("%s/cellbridge-%s", memory->dir, name) : NULL;
    for (size_t job = 0; job < CGROUP_JOB_COUNT; job++) {
        const cgroup_parent *parent = &layout->parents[job];
        const char *leaf = c->v2_dir && parent->is_v2 && job != CGROUP_MEMORY ? CODE : "";
        c->dirs[job] =
            *parent->dir ? xasprintf("%s/cellbridge-%s%s", parent->dir, name, leaf) : NULL;
        c->is_v2[job] = parent->is_v2;
    }
    return c;
}

cgroup *cgroup_new_unique(const cgroup_layout *layout, const char *kind)
{
    char suffix[17];
    AUTO_FREE char *name = xasprintf("%s-%s", kind, id_random_hex(suffix, sizeof suffix));
    return cgroup_new(layout, name);
}

void cgroup_free(cgroup *c)
{
    if (!c)
        return;
    for (size_t job = 0; job < CGROUP_JOB_COUNT; job++)
        free(c->dirs[job]);
    fd_close(&c->cpu_time_fd);
    free(c->v2_dir);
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

bool cgroup_limit_memory(const cgroup *c, uint64_t bytes, error *err)
{
    /* It fails harmlessly on a host that does not account for swap. Under v1 it counts memory too,
     * and may never be the lower of the two: so it comes first to raise them, and last to lower. */
    uint64_t with_swap = c->is_v2[CGROUP_MEMORY] ? 0 : bytes;
    const char *v1_swap = "memory.memsw.limit_in_bytes";
    bool has_swap = set_number(c, CGROUP_MEMORY, v1_swap, "memory.swap.max", with_swap, NULL);
    if (!set_number(c, CGROUP_MEMORY, "memory.limit_in_bytes", "memory.max", bytes, err))
        return false;
    if (!has_swap)
        set_number(c, CGROUP_MEMORY, v1_swap, "memory.swap.max", with_swap, NULL);
    return true;
}

static bool set_limits(const cgroup *c, const sandbox_limits *limits, error *err)
{
    /* It fails harmlessly under v1 where a parent's quota is the lower one. */
    set_number(c, CGROUP_CPU, "cpu.cfs_quota_us", "cpu.max",
               (uint64_t)limits->cpu_count * CPU_PERIOD_US, NULL);
    return cgroup_limit_memory(c, (uint64_t)limits->memory_mb * MIB, err) &&
           set_number(c, CGROUP_PIDS, "pids.max", "pids.max", limits->max_processes, err);
}

static bool make_dir(const char *path, error *err)
{
    return mkdir(path, 0755) == 0 || errno == EEXIST ||
           error_errno(err, errno, "make the cgroup %s", path);
}

/* Under v1 a lone thread joins through `tasks` without taking a host-wide lock. */
static int open_members(const char *dir, bool is_v2, error *err)
{
    AUTO_FREE char *path = xasprintf("%s/%s", dir, is_v2 ? "cgroup.procs" : "tasks");
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        error_errno(err, errno, "open %s", path);
    return fd;
}

static bool make_v2_parent(const cgroup *c, error *err)
{
    AUTO_FREE char *control = xasprintf("%s/cgroup.subtree_control", c->v2_dir);
    AUTO_FREE char *wanted = xasprintf("%s %s", c->is_v2[CGROUP_CPU] ? "+cpu" : "",
                                       c->is_v2[CGROUP_PIDS] ? "+pids" : "");
    return make_dir(c->v2_dir, err) && file_write(AT_FDCWD, control, span_of(wanted), 0, err);
}

bool cgroup_create(cgroup *c, const sandbox_limits *limits, fd_list *members, error *err)
{
    if (c->v2_dir && !make_v2_parent(c, err))
        return false;
    for (size_t job = 0; job < CGROUP_JOB_COUNT; job++) {
        if (!is_distinct(c, job) || (c->v2_dir && job == CGROUP_MEMORY))
            continue;
        int fd = make_dir(c->dirs[job], err) ? open_members(c->dirs[job], c->is_v2[job], err) : -1;
        if (fd < 0)
            return false;
        members->fds[members->count++] = fd;
    }
    return set_limits(c, limits, err);
}

int cgroup_open_for_helper(const cgroup *c, error *err)
{
    if (!c->dirs[CGROUP_MEMORY])
        return open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (!c->v2_dir)
        return open_members(c->dirs[CGROUP_MEMORY], false, err);
    AUTO_FREE char *dir = xasprintf("%s" HELPERS, c->v2_dir);
    return make_dir(dir, err) ? open_members(dir, true, err) : -1;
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

static void remove_dir(const char *path, int64_t *waited_us)
{
    while (rmdir(path) < 0 && errno == EBUSY && wait_longer(waited_us)) {
    }
}

void cgroup_remove(cgroup *c)
{
    if (c->dirs[CGROUP_FREEZER])
        ask_freezer(c, false, NULL);
    int64_t waited_us = 0;
    AUTO_FREE char *helpers = c->v2_dir ? xasprintf("%s" HELPERS, c->v2_dir) : NULL;
    if (helpers)
        remove_dir(helpers, &waited_us);
    /* Backwards, as the first may be the others' parent. */
    for (size_t job = CGROUP_JOB_COUNT; job-- > 0;) {
        if (is_distinct(c, job))
            remove_dir(c->dirs[job], &waited_us);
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
    return read_counter(c, CGROUP_MEMORY, "memory.stat", "memory.stat", "active_file ") +
           read_counter(c, CGROUP_MEMORY, "memory.stat", "memory.stat", "inactive_file ");
}

int cgroup_open_oom_events(const cgroup *c)
{
    return open_counter(c, CGROUP_MEMORY, "memory.oom_control", "memory.events");
}
