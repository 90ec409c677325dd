#include "isolation/linux/service_filter.h"

#include "isolation/linux/seccomp_rules.h"

#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#ifdef __SANITIZE_ADDRESS__
#include "base/alloc.h"
#include "base/id.h"

#include <sanitizer/common_interface_defs.h>
#endif

static const char allowed[] =
    /* files */
    "access close dup dup2 dup3 faccessat faccessat2 fadvise64 fallocate fchmod fcntl fdatasync "
    "flock fstat fstatfs fsync ftruncate getdents64 lseek lstat mkdir mkdirat newfstatat open "
    "openat openat2 pipe2 pread64 preadv pwrite64 pwritev read readv rename renameat renameat2 "
    "rmdir stat statfs statx unlink unlinkat write writev "
    /* memory, threads and time */
    "brk clock_gettime clock_nanosleep exit exit_group futex getegid geteuid getgid getpid "
    "getrandom gettid gettimeofday getuid madvise memfd_create mmap mprotect mremap munmap "
    "nanosleep restart_syscall rseq rt_sigaction rt_sigprocmask rt_sigreturn sched_getaffinity "
    "sched_getparam sched_getscheduler sched_yield set_robust_list sysinfo "
    /* waiting and talking */
    "accept accept4 connect epoll_create1 epoll_ctl epoll_pwait epoll_wait eventfd2 getpeername "
    "getsockname getsockopt poll ppoll recvfrom recvmsg sendmsg sendto setsockopt shutdown "
    "socketpair "
#ifdef __SANITIZE_ADDRESS__
    "clone getdents getppid prctl ptrace readlink sigaltstack wait4 "
#endif
    "uname";

/* A supervisor is in its sandbox's network, and reaches some kernels there by TCP. */
static bool add_own_rules(scmp_filter_ctx filter, service_kind kind)
{
    if (kind == SERVICE_SERVER)
        return seccomp_add_names(filter, SCMP_ACT_ALLOW, "readlink readlinkat syncfs");
    /* libzmq gives each thread the policy that it has, and aborts if that fails. */
    return seccomp_add_names(filter, SCMP_ACT_ERRNO(0), "sched_setscheduler") &&
           seccomp_add_names(filter, SCMP_ACT_ALLOW, "bind listen splice") &&
           (kind == SERVICE_ZEROMQ ||
            seccomp_allow_when(filter, SCMP_SYS(socket), SCMP_A0(SCMP_CMP_EQ, AF_INET, 0)));
}

bool service_filter_compile(service_kind kind, buffer *program, error *err)
{
    scmp_filter_ctx filter = seccomp_begin();
    bool is_whole =
        filter && seccomp_add_names(filter, SCMP_ACT_ALLOW, allowed) &&
        seccomp_allow_when(filter, SCMP_SYS(socket), SCMP_A0(SCMP_CMP_EQ, AF_UNIX, 0)) &&
        seccomp_allow_when(filter, SCMP_SYS(ioctl), SCMP_A1(SCMP_CMP_EQ, FIONBIO, 0)) &&
        seccomp_allow_when(filter, SCMP_SYS(ioctl), SCMP_A1(SCMP_CMP_EQ, FIONREAD, 0)) &&
        seccomp_allow_when(filter, SCMP_SYS(prlimit64), SCMP_A2(SCMP_CMP_EQ, 0, 0)) &&
        seccomp_allow_when(filter, SCMP_SYS(clone),
                           SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD)) &&
        add_own_rules(filter, kind);
    return seccomp_finish(filter, is_whole, program, err);
}

void service_filter_keep_reports(void)
{
#ifdef __SANITIZE_ADDRESS__
    /* A report goes by its pid, which another keeper's supervisor may have too. */
    const char *option = strstr(getenv("ASAN_OPTIONS") ?: "", "log_path=");
    if (!option)
        return;
    const char *prefix = strchr(option, '=') + 1;
    char suffix[17];
    AUTO_FREE char *path = xasprintf("%.*s-%s", (int)strcspn(prefix, ":"), prefix,
                                     id_random_hex(suffix, sizeof suffix));
    __sanitizer_set_report_path(path);
    __sanitizer_get_report_path();
#endif
}
