#include "zygote/process_limits.h"

#include "base/file.h"
#include "zygote/set_id_filter.h"

#include <sys/resource.h>

enum { MAX_OPEN_FILES = 65536 };

static bool lower_limit(int resource, rlim_t most)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) < 0)
        return false;
    /* gVisor refuses to set some, even to what they are. */
    if (limit.rlim_max <= most && limit.rlim_cur == limit.rlim_max)
        return true;
    limit.rlim_cur = limit.rlim_max = most < limit.rlim_max ? most : limit.rlim_max;
    return setrlimit(resource, &limit) == 0;
}

/* Where core dumps are piped to a program, Linux runs it as the host's root whatever the limit,
 * unless that is exactly 1. No core file is that small. The system-call filter keeps it so. */
static bool forbid_core_dumps(error *err)
{
    if (setrlimit(RLIMIT_CORE, &(struct rlimit){1, 1}) == 0)
        return true;
    AUTO_BUFFER buffer pattern = {0};
    if (!file_read(AT_FDCWD, "/proc/sys/kernel/core_pattern", KIB, &pattern, err))
        return false;
    return !span_starts_with(buffer_span(&pattern), "|") ||
           error_set(err, ERR_UNSUPPORTED,
                     "this host pipes core dumps to a program, which cellbridge cannot prevent "
                     "while its own hard limit on them is 0; start it with `ulimit -Hc` above 0, "
                     "or with LimitCORE=0:1 under systemd");
}

bool process_limits_apply(const process_limits *a, const int *cgroup_fds, size_t cgroup_count,
                          error *err)
{
    for (size_t i = 0; i < cgroup_count; i++) {
        if (!file_write_all(cgroup_fds[i], SPAN("0"), err))
            return error_wrap(err, "join a cgroup");
    }
    if (!forbid_core_dumps(err) ||
        (a->forbids_set_id && !set_id_filter_install(a->allows_openat2, err)))
        return false;
    bool applied = lower_limit(RLIMIT_NOFILE, MAX_OPEN_FILES) &&
                   lower_limit(RLIMIT_NPROC, a->max_processes) && lower_limit(RLIMIT_RTPRIO, 0) &&
                   lower_limit(RLIMIT_NICE, 0) &&
                   sched_setaffinity(0, sizeof a->cpus, &a->cpus) == 0;
    return applied || error_errno(err, errno, "set resource limits");
}
