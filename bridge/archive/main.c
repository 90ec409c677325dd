/* cellbridge-archive: see protocol/archive.h. It starts with a sandbox's rights over that sandbox's
 * files, and confines itself further before it reads any. */
#include "archive/pack.h"
#include "archive/unpack.h"
#include "ipc/frame.h"
#include "isolation/linux/seccomp_rules.h"
#include "protocol/archive.h"
#include "protocol/supervisor.h"

#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

enum { MAX_MEMORY_MB = 2048, MAX_CPU_S = 3600 };

static const char allowed[] =
    "brk close dup exit_group fadvise64 fchmod fchmodat fchown fchownat fcntl fgetxattr flistxattr "
    "fremovexattr fsetxattr fstat fstatfs ftruncate futex getdents64 getpid getrandom "
    "gettimeofday clock_gettime linkat lseek madvise mkdirat mknodat mremap munmap newfstatat "
    "openat openat2 pread64 read readlinkat recvmsg sendmsg statx symlinkat unlinkat utimensat "
    "write";

static bool limit(int resource, rlim_t most)
{
    struct rlimit now;
    return getrlimit(resource, &now) == 0 &&
           (now.rlim_max < most || setrlimit(resource, &(struct rlimit){most, most}) == 0);
}

/* The root is empty, so that the C library finds no module of a sandbox's to load. */
static bool confine(error *err)
{
    if (fchdir(ARCHIVE_FD_EMPTY_ROOT) < 0 || chroot(".") < 0 ||
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || !limit(RLIMIT_AS, MAX_MEMORY_MB * MIB) ||
        !limit(RLIMIT_CPU, MAX_CPU_S))
        return error_errno(err, errno, "confine " ARCHIVE_PROGRAM);
    scmp_filter_ctx filter = seccomp_begin();
    bool is_loaded =
        filter && seccomp_add_names(filter, SCMP_ACT_ALLOW, allowed) &&
        seccomp_allow_when(filter, SCMP_SYS(mmap), SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0)) &&
        seccomp_load(filter) == 0;
    seccomp_release(filter);
    return is_loaded || error_set(err, ERR_INTERNAL, "the system-call filter does not load");
}

static bool answer(const json_t *call, error *err)
{
    const char *op = json_get_string(call, "op") ?: "";
    if (strcmp(op, ARCHIVE_PACK) == 0) {
        bool files_only = json_is_true(json_object_get(call, "files_only"));
        return pack(ARCHIVE_FD_TREE, ARCHIVE_FD_SECOND, files_only ? GUEST_CHECKPOINTS : NULL,
                    ARCHIVE_FD_STREAM, err);
    }
    if (strcmp(op, ARCHIVE_UNPACK) == 0) {
        unpack_order order = {ARCHIVE_FD_STREAM, ARCHIVE_FD_SECOND,
                              (uint64_t)json_get_integer(call, "max_bytes", 0),
                              !json_is_true(json_object_get(call, "has_one_id"))};
        return unpack(ARCHIVE_FD_TREE, &order, err);
    }
    return error_set(err, ERR_UNSUPPORTED, "no such call");
}

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    error err = {0};
    AUTO_JSON json_t *call = frame_receive_json(ARCHIVE_FD_CALL, KIB, NULL, &err);
    if (!call) {
        fputs("This program is started by `cellbridge serve`.\n", stderr);
        return 2;
    }
    if (confine(&err) && answer(call, &err))
        return !frame_send_json(ARCHIVE_FD_CALL, FRAME_END, NULL, NULL, NULL);
    frame_send_error(ARCHIVE_FD_CALL, &err);
    return 1;
}
