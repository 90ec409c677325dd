#include "isolation/linux/userns.h"

#include "base/alloc.h"
#include "base/file.h"
#include "isolation/identity.h"

#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { HOLDER_STACK_SIZE = 16 * 1024 };

/* Shares the caller's memory, which spares copying it, and so touches none. */
__attribute__((no_sanitize("address"))) static int hold(void *unused)
{
    (void)unused;
    syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
    for (;;)
        syscall(SYS_ppoll, NULL, 0, NULL, NULL, 0);
    return 0;
}

static int map_and_open(pid_t holder, const char *users, const char *groups, bool is_one_group,
                        error *err)
{
    AUTO_FREE char *path = xasprintf("/proc/%d", holder);
    AUTO_FD int dir = file_open_dir(AT_FDCWD, path, err);
    /* An ordinary user may map a group only after giving up setgroups. */
    if (dir < 0 || (is_one_group && !file_write(dir, "setgroups", SPAN("deny"), 0, err)) ||
        !file_write(dir, "uid_map", span_of(users), 0, err) ||
        !file_write(dir, "gid_map", span_of(groups), 0, err))
        return -1;
    int userns = openat(dir, "ns/user", O_RDONLY | O_CLOEXEC);
    if (userns < 0)
        error_errno(err, errno, "open a user namespace");
    return userns;
}

static int create_mapped(const char *users, const char *groups, bool is_one_group, error *err)
{
    AUTO_FREE char *stack = xrealloc(NULL, HOLDER_STACK_SIZE);
    pid_t holder = clone(hold, stack + HOLDER_STACK_SIZE,
                         CLONE_NEWUSER | CLONE_VM | CLONE_FILES | SIGCHLD, NULL);
    if (holder < 0) {
        error_errno(err, errno, "make a user namespace");
        return -1;
    }
    int userns = map_and_open(holder, users, groups, is_one_group, err);
    kill(holder, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(holder, NULL, 0));
    return userns;
}

static int create(id_range users, id_range groups, error *err)
{
    AUTO_FREE char *user_map = xasprintf("%u %u %u", users.inside, users.outside, users.count);
    AUTO_FREE char *group_map = xasprintf("%u %u %u", groups.inside, groups.outside, groups.count);
    return create_mapped(user_map, group_map, groups.count == 1, err);
}

int userns_new_mapping(const char *users, const char *groups, error *err)
{
    return create_mapped(users, groups, false, err);
}

int userns_new(id_range ids, error *err)
{
    return create(ids, ids, err);
}

int userns_new_outer(error *err)
{
    if (!identity_has_slots())
        return create((id_range){0, geteuid(), 1}, (id_range){0, getegid(), 1}, err);
    return userns_new((id_range){0, IDENTITY_FIRST_ID, IDENTITY_SLOT_COUNT * IDENTITY_SLOT_SIZE},
                      err);
}

bool userns_enter(int userns, error *err)
{
    /* Only root can shed its groups. Changing ids clears the dumpable flag, without which the
     * maps of a further namespace cannot be written. */
    bool entered = (geteuid() != 0 || setgroups(0, NULL) == 0) &&
                   setns(userns, CLONE_NEWUSER) == 0 && setresgid(0, 0, 0) == 0 &&
                   setresuid(0, 0, 0) == 0 && prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) == 0;
    return entered || error_errno(err, errno, "enter a user namespace");
}

bool userns_explain(error *err)
{
    return error_set(
        err, ERR_UNSUPPORTED,
        "this host does not let cellbridge isolate code, so none was run (%s). It needs Linux 5.19 "
        "or later with user namespaces: set the sysctls user.max_user_namespaces=30000, "
        "kernel.unprivileged_userns_clone=1 (Debian) and "
        "kernel.apparmor_restrict_unprivileged_userns=0 (Ubuntu 24.04), or run it as root. In "
        "Docker, run as an ordinary user with --security-opt seccomp=unconfined --security-opt "
        "apparmor=unconfined --security-opt systempaths=unconfined, and keep the state and "
        "template folders on a volume",
        err->message);
}
