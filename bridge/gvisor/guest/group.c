#include "gvisor/guest/group.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/process.h"
#include "gvisor/guest_calls.h"
#include "isolation/linux/counters.h"

#include <signal.h>
#include <sys/mount.h>
#include <sys/stat.h>

enum { STOP_LIMIT_MS = 10 * 1000, LOOK_INTERVAL_US = 200, DEATH_WAIT_MS = 2000 };

static char *path_of(const char *group, const char *name)
{
    return xasprintf(GUEST_CGROUPS "/%s/%s", group, name);
}

static bool set(const char *group, const char *name, const char *value, error *err)
{
    AUTO_FREE char *path = path_of(group, name);
    return file_write(AT_FDCWD, path, span_of(value), 0, err);
}

bool groups_make(error *err)
{
    if (mount("cgroup2", GUEST_CGROUPS, "cgroup2", 0, NULL) < 0 ||
        !set(".", "cgroup.subtree_control", "+pids", NULL) ||
        mkdir(GUEST_CGROUPS "/" GROUP_SANDBOX, 0755) < 0 ||
        mkdir(GUEST_CGROUPS "/" GROUP_SUPERVISOR, 0755) < 0 ||
        !set(GROUP_SANDBOX, "cgroup.freeze", "0", NULL))
        return error_set(err, ERR_UNSUPPORTED, "this runsc is too old: " GVISOR_HOW_TO_INSTALL);
    return true;
}

bool group_limit_processes(const char *group, uint32_t count, error *err)
{
    AUTO_FREE char *text = xasprintf("%u", count);
    return set(group, "pids.max", text, err);
}

int group_open_members(const char *group)
{
    AUTO_FREE char *path = path_of(group, "cgroup.procs");
    return open(path, O_WRONLY | O_CLOEXEC);
}

bool group_freeze(const char *group, bool frozen, error *err)
{
    AUTO_FREE char *events = path_of(group, "cgroup.events");
    int64_t deadline_ms = clock_monotonic_ms() + STOP_LIMIT_MS;
    if (!set(group, "cgroup.freeze", frozen ? "1" : "0", err))
        return false;
    while (frozen && counters_read(AT_FDCWD, events, "frozen ") == 0) {
        if (clock_monotonic_ms() > deadline_ms) {
            set(group, "cgroup.freeze", "0", NULL);
            return error_set(err, ERR_TIMEOUT, "the sandbox's processes would not stop");
        }
        usleep(LOOK_INTERVAL_US);
    }
    return true;
}

/* Takes the next of a list of members, or gives 0. */
static pid_t next_member(const char **rest, pid_t spared)
{
    char *end;
    pid_t pid;
    do {
        pid = (pid_t)strtol(*rest, &end, 10);
        *rest = end;
    } while (pid == spared);
    return pid;
}

static const char *list_members(const char *group, buffer *text)
{
    AUTO_FREE char *path = path_of(group, "cgroup.procs");
    return file_read(AT_FDCWD, path, 16 * MIB, text, NULL) ? buffer_string(text) : "";
}

bool group_kill_all(const char *group, pid_t spared)
{
    AUTO_BUFFER buffer text = {0};
    const char *rest = list_members(group, &text);
    bool has_killed = false;
    for (pid_t pid; (pid = next_member(&rest, spared)) > 0;)
        has_killed = kill(pid, SIGKILL) == 0 || has_killed;
    return has_killed;
}

bool group_kill_largest(const char *group, pid_t spared)
{
    AUTO_BUFFER buffer text = {0};
    const char *rest = list_members(group, &text);
    pid_t victim = 0;
    uint64_t largest = 0;
    for (pid_t pid; (pid = next_member(&rest, spared)) > 0;) {
        AUTO_FREE char *path = xasprintf("/proc/%d/status", pid);
        uint64_t size = counters_read(AT_FDCWD, path, "VmRSS:");
        victim = size > largest ? pid : victim;
        largest = size > largest ? size : largest;
    }
    AUTO_FD int pidfd = victim ? process_open(victim) : -1;
    if (!process_signal(pidfd, SIGKILL))
        return false;
    process_await(pidfd, DEATH_WAIT_MS);
    return true;
}
