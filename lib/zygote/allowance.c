#include "zygote/allowance.h"

#include "base/file.h"

#include <sys/resource.h>

enum { MAX_OPEN_FILES = 65536 };

static bool lower_limit(int resource, rlim_t most)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) < 0)
        return false;
    limit.rlim_cur = limit.rlim_max = most < limit.rlim_max ? most : limit.rlim_max;
    return setrlimit(resource, &limit) == 0;
}

bool allowance_apply(const allowance *a, const int *cgroup_fds, size_t cgroup_count, error *err)
{
    for (size_t i = 0; i < cgroup_count; i++) {
        if (!file_write_all(cgroup_fds[i], SPAN("0"), err))
            return error_wrap(err, "join a cgroup");
    }
    /* A core dump may be piped to a program on the host. */
    bool applied = lower_limit(RLIMIT_CORE, 0) && lower_limit(RLIMIT_NOFILE, MAX_OPEN_FILES) &&
                   lower_limit(RLIMIT_NPROC, a->max_processes) &&
                   sched_setaffinity(0, sizeof a->cpus, &a->cpus) == 0;
    return applied || error_errno(err, errno, "set resource limits");
}
