#include "network/confinement.h"

#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

/* libseccomp skips those that an architecture lacks. */
static const int allowed[] = {
    SCMP_SYS(brk),
    SCMP_SYS(clock_gettime),
    SCMP_SYS(close),
    SCMP_SYS(connect),
    SCMP_SYS(dup2),
    SCMP_SYS(dup3),
    SCMP_SYS(exit),
    SCMP_SYS(exit_group),
    SCMP_SYS(fstat),
    SCMP_SYS(futex),
    SCMP_SYS(getpeername),
    SCMP_SYS(getpid),
    SCMP_SYS(getrandom),
    SCMP_SYS(getsockname),
    SCMP_SYS(getsockopt),
    SCMP_SYS(gettimeofday),
    SCMP_SYS(lseek),
    SCMP_SYS(madvise),
    SCMP_SYS(mmap),
    SCMP_SYS(mprotect),
    SCMP_SYS(mremap),
    SCMP_SYS(munmap),
    SCMP_SYS(newfstatat),
    SCMP_SYS(poll),
    SCMP_SYS(ppoll),
    SCMP_SYS(read),
    SCMP_SYS(recvfrom),
    SCMP_SYS(recvmsg),
    SCMP_SYS(restart_syscall),
    SCMP_SYS(rseq),
    SCMP_SYS(rt_sigprocmask),
    SCMP_SYS(sendmmsg),
    SCMP_SYS(sendmsg),
    SCMP_SYS(sendto),
    SCMP_SYS(set_robust_list),
    SCMP_SYS(setsockopt),
    SCMP_SYS(shutdown),
    SCMP_SYS(statx),
    SCMP_SYS(uname),
    SCMP_SYS(write),
    SCMP_SYS(writev),
};

/* Calls that are allowed when the masked bits of one argument have a value. */
static const struct {
    int call;
    unsigned argument;
    scmp_datum_t mask;
    scmp_datum_t value;
} allowed_when[] = {
    {SCMP_SYS(openat), 2, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY},
    {SCMP_SYS(ioctl), 1, UINT32_MAX, FIONREAD},
    {SCMP_SYS(fcntl), 1, UINT32_MAX, F_GETFL},
    {SCMP_SYS(fcntl), 1, UINT32_MAX, F_SETFL},
    {SCMP_SYS(fcntl), 1, UINT32_MAX, F_GETFD},
    {SCMP_SYS(fcntl), 1, UINT32_MAX, F_SETFD},
    {SCMP_SYS(socket), 0, UINT32_MAX, AF_INET},
    {SCMP_SYS(socket), 0, UINT32_MAX, AF_INET6},
    {SCMP_SYS(socketpair), 1, UINT32_MAX, SOCK_STREAM},
    {SCMP_SYS(clone), 0, CLONE_THREAD, CLONE_THREAD},
};

static bool filter_system_calls(error *err)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    bool made = filter != NULL;
    for (size_t i = 0; made && i < ARRAY_LEN(allowed); i++)
        made = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0) == 0;
    for (size_t i = 0; made && i < ARRAY_LEN(allowed_when); i++)
        made = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed_when[i].call, 1,
                                SCMP_CMP(allowed_when[i].argument, SCMP_CMP_MASKED_EQ,
                                         allowed_when[i].mask, allowed_when[i].value)) == 0;
    bool loaded = made && seccomp_load(filter) == 0;
    seccomp_release(filter);
    return loaded || error_set(err, ERR_INTERNAL, "the system-call filter does not load");
}

bool confinement_enter(unsigned max_descriptors, error *err)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max =
        files.rlim_max < max_descriptors ? files.rlim_max : max_descriptors;
    if (setrlimit(RLIMIT_NOFILE, &files) < 0)
        return error_errno(err, errno, "limit the sockets");
    /* Not dumpable: nothing else of its uid may trace it, and a crash starts no helper on
     * the host. */
    return prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0 && filter_system_calls(err);
}
