/* A call that is not named here gets ENOSYS, on which libraries fall back to an older one. That is
 * also the answer for clone3 and io_uring, whose arguments a filter cannot see. */
#include "isolation/linux/syscall_filter.h"

#include "isolation/linux/seccomp_rules.h"

#include <linux/falloc.h>
#include <linux/filter.h>
#include <linux/ioctl.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

/* setns is here for the zygote. It needs CAP_SYS_ADMIN, which nothing in a sandbox has. */
static const char allowed[] =
    /* files */
    "access chdir chmod chroot close close_range copy_file_range creat dup dup2 dup3 "
    "faccessat faccessat2 fadvise64 fchdir fchmod fchmodat fchmodat2 "
    "fcntl fdatasync fgetxattr flistxattr flock fremovexattr fsetxattr fstat fstatfs fsync "
    "ftruncate futimesat getcwd getdents getdents64 getxattr inotify_add_watch inotify_init "
    "inotify_init1 inotify_rm_watch lgetxattr link linkat listxattr llistxattr "
    "lremovexattr lseek lsetxattr lstat mkdir mkdirat mknod mknodat newfstatat open openat openat2 "
    "pipe pipe2 pread64 preadv preadv2 pwrite64 pwritev pwritev2 read readahead readlink "
    "readlinkat readv removexattr rename renameat renameat2 rmdir sendfile setxattr splice stat "
    "statfs statx symlink symlinkat sync sync_file_range syncfs tee truncate umask unlink unlinkat "
    "utime utimensat utimes write writev io_cancel io_destroy io_getevents io_setup io_submit "
    /* memory */
    "brk get_mempolicy madvise mbind membarrier memfd_create mincore mlock mlock2 mlockall mmap "
    "mprotect mremap msync munlock munlockall munmap pkey_alloc pkey_free pkey_mprotect "
    "set_mempolicy "
    /* processes */
    "arch_prctl capget capset execve execveat exit exit_group fork futex futex_waitv "
    "get_robust_list getcpu getegid geteuid getgid getgroups getpgid getpgrp getpid getppid "
    "getpriority getresgid getresuid getrlimit getrusage getsid gettid getuid ioprio_get "
    "ioprio_set landlock_add_rule landlock_create_ruleset landlock_restrict_self pidfd_open prctl "
    "process_vm_readv process_vm_writev ptrace rseq sched_get_priority_max "
    "sched_get_priority_min sched_getaffinity sched_getattr sched_getparam sched_getscheduler "
    "sched_rr_get_interval sched_setaffinity sched_setattr sched_setparam sched_setscheduler "
    "sched_yield seccomp set_robust_list set_tid_address setfsgid setfsuid setgid setgroups setns "
    "setpgid setpriority setregid setresgid setresuid setreuid setsid setuid vfork wait4 "
    "waitid "
    /* signals and time */
    "alarm clock_getres clock_gettime clock_nanosleep getitimer gettimeofday kill nanosleep pause "
    "pidfd_send_signal restart_syscall rt_sigaction rt_sigpending rt_sigprocmask rt_sigqueueinfo "
    "rt_sigreturn rt_sigsuspend rt_sigtimedwait rt_tgsigqueueinfo setitimer sigaltstack signalfd "
    "signalfd4 tgkill time timer_create timer_delete timer_getoverrun timer_gettime timer_settime "
    "timerfd_create timerfd_gettime timerfd_settime times tkill "
    /* waiting and talking */
    "accept accept4 bind connect epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 "
    "epoll_wait eventfd eventfd2 getpeername getsockname getsockopt listen mq_getsetattr mq_notify "
    "mq_open mq_timedreceive mq_timedsend mq_unlink msgctl msgget msgrcv msgsnd poll ppoll "
    "pselect6 recvfrom recvmmsg recvmsg select semctl semget semop semtimedop sendmmsg sendmsg "
    "sendto setsockopt shmat shmctl shmdt shmget shutdown "
    /* the system */
    "getrandom sysinfo uname";

/* Programs expect these to be there, and to say "not permitted" to one without privilege. */
static const char refused[] =
    "acct add_key adjtimex bpf clock_adjtime clock_settime delete_module fanotify_init "
    "finit_module init_module ioperm iopl kcmp kexec_file_load kexec_load keyctl migrate_pages "
    "mount move_pages open_by_handle_at perf_event_open pidfd_getfd pivot_root process_madvise "
    "quotactl reboot request_key setdomainname sethostname settimeofday swapoff swapon syslog "
    "umount2 userfaultfd vhangup";

/* The call is not made, and returns 0. */
#define PRETEND SCMP_ACT_ERRNO(0)

static bool forbid_namespaces(scmp_filter_ctx filter, int call)
{
    static const scmp_datum_t flags[] = {CLONE_NEWUSER, CLONE_NEWNS,  CLONE_NEWPID,   CLONE_NEWNET,
                                         CLONE_NEWIPC,  CLONE_NEWUTS, CLONE_NEWCGROUP};
    scmp_datum_t all = 0;
    for (size_t i = 0; i < ARRAY_LEN(flags); i++) {
        all |= flags[i];
        if (seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), call, 1,
                             SCMP_A0(SCMP_CMP_MASKED_EQ, flags[i], flags[i])) < 0)
            return false;
    }
    return seccomp_rule_add(filter, SCMP_ACT_ALLOW, call, 1, SCMP_A0(SCMP_CMP_MASKED_EQ, all, 0)) ==
           0;
}

static bool add_when(scmp_filter_ctx filter, uint32_t action, int call, struct scmp_arg_cmp when)
{
    return seccomp_rule_add_array(filter, action, call, 1, &when) == 0;
}

/* Other families either ignore network namespaces, as vsock does, or open little-used code. They
 * fail as on a kernel that was built without them, which is what programs are ready for. */
static bool allow_sockets(scmp_filter_ctx filter, int call)
{
    const uint32_t no_family = SCMP_ACT_ERRNO(EAFNOSUPPORT);
    for (scmp_datum_t family = 0; family < AF_NETLINK; family++) {
        bool is_allowed = family == AF_UNIX || family == AF_INET || family == AF_INET6;
        if (!add_when(filter, is_allowed ? SCMP_ACT_ALLOW : no_family, call,
                      SCMP_A0(SCMP_CMP_EQ, family, 0)))
            return false;
    }
    struct scmp_arg_cmp netlink = SCMP_A0(SCMP_CMP_EQ, AF_NETLINK, 0);
    return add_when(filter, no_family, call, SCMP_A0(SCMP_CMP_GT, AF_NETLINK, 0)) &&
           seccomp_rule_add(filter, SCMP_ACT_ALLOW, call, 2, netlink,
                            SCMP_A2(SCMP_CMP_EQ, NETLINK_ROUTE, 0)) == 0 &&
           seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPROTONOSUPPORT), call, 2, netlink,
                            SCMP_A2(SCMP_CMP_NE, NETLINK_ROUTE, 0)) == 0;
}

/* The limit on core dumps must stay as process_limits.c sets it. Programs that turn dumps off, such
 * as gpg, stop if that fails, and dumps are off: so they are told that it worked. */
static bool pin_core_limit(scmp_filter_ctx filter)
{
    const int set = SCMP_SYS(setrlimit), exchange = SCMP_SYS(prlimit64);
    for (scmp_datum_t resource = 0; resource < RLIM_NLIMITS; resource++) {
        if (resource != RLIMIT_CORE &&
            (!add_when(filter, SCMP_ACT_ALLOW, set, SCMP_A0(SCMP_CMP_EQ, resource, 0)) ||
             !add_when(filter, SCMP_ACT_ALLOW, exchange, SCMP_A1(SCMP_CMP_EQ, resource, 0))))
            return false;
    }
    struct scmp_arg_cmp core = SCMP_A1(SCMP_CMP_EQ, RLIMIT_CORE, 0);
    struct scmp_arg_cmp writes = SCMP_A2(SCMP_CMP_NE, 0, 0);
    return add_when(filter, PRETEND, set, SCMP_A0(SCMP_CMP_EQ, RLIMIT_CORE, 0)) &&
           seccomp_rule_add(filter, SCMP_ACT_ALLOW, exchange, 2, core,
                            SCMP_A2(SCMP_CMP_EQ, 0, 0)) == 0 &&
           seccomp_rule_add(filter, PRETEND, exchange, 3, core, writes,
                            SCMP_A3(SCMP_CMP_EQ, 0, 0)) == 0 &&
           seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), exchange, 3, core, writes,
                            SCMP_A3(SCMP_CMP_NE, 0, 0)) == 0;
}

static bool keep_personality(scmp_filter_ctx filter)
{
    const scmp_datum_t query = 0xFFFFFFFF;
    const int call = SCMP_SYS(personality);
    return add_when(filter, SCMP_ACT_ALLOW, call, SCMP_A0(SCMP_CMP_EQ, 0, 0)) &&
           add_when(filter, SCMP_ACT_ALLOW, call, SCMP_A0(SCMP_CMP_EQ, query, 0));
}

/* Refuses the call when the masked bits of its second argument are `bits`, and else allows it. */
static bool allow_unless(scmp_filter_ctx filter, int call, scmp_datum_t mask, scmp_datum_t bits,
                         int error_number)
{
    for (scmp_datum_t bit = 1; bit <= mask; bit <<= 1) {
        if ((mask & bit) && seccomp_rule_add(filter, SCMP_ACT_ALLOW, call, 1,
                                             SCMP_A1(SCMP_CMP_MASKED_EQ, bit, ~bits & bit)) < 0)
            return false;
    }
    return seccomp_rule_add(filter, SCMP_ACT_ERRNO(error_number), call, 1,
                            SCMP_A1(SCMP_CMP_MASKED_EQ, mask, bits)) == 0;
}

/* One such call could take the whole disk between two looks at it. posix_fallocate falls back to
 * writing. The ioctls that preallocate are of type X. */
static bool forbid_preallocation(scmp_filter_ctx filter)
{
    return allow_unless(filter, SCMP_SYS(fallocate), FALLOC_FL_PUNCH_HOLE, 0, EOPNOTSUPP) &&
           allow_unless(filter, SCMP_SYS(ioctl), _IOC_TYPEMASK << _IOC_TYPESHIFT,
                        'X' << _IOC_TYPESHIFT, ENOTTY);
}

static bool add_rules(scmp_filter_ctx filter)
{
    return seccomp_add_names(filter, SCMP_ACT_ERRNO(EPERM), refused) &&
           forbid_namespaces(filter, SCMP_SYS(clone)) &&
           forbid_namespaces(filter, SCMP_SYS(unshare)) &&
           allow_sockets(filter, SCMP_SYS(socket)) && allow_sockets(filter, SCMP_SYS(socketpair)) &&
           forbid_preallocation(filter) && pin_core_limit(filter) && keep_personality(filter) &&
           seccomp_add_names(filter, SCMP_ACT_ALLOW, allowed);
}

static bool compile(uint32_t on_change_of_owner, buffer *program, error *err)
{
    scmp_filter_ctx filter = seccomp_begin();
    bool is_whole = filter && add_rules(filter) &&
                    seccomp_add_names(filter, on_change_of_owner, "chown fchown fchownat lchown");
    return seccomp_finish(filter, is_whole, program, err);
}

bool syscall_filter_compile(buffer *program, error *err)
{
    return compile(SCMP_ACT_ALLOW, program, err);
}

bool syscall_filter_compile_ignoring_owners(buffer *program, error *err)
{
    return compile(PRETEND, program, err);
}

bool syscall_filter_install(span program, error *err)
{
    struct sock_fprog filter = {(unsigned short)(program.len / sizeof(struct sock_filter)),
                                (struct sock_filter *)program.data};
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) == 0 ||
           error_errno(err, errno, "install the system-call filter");
}
