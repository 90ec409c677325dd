/* Written as BPF, since a zygote installs it and has no libseccomp. */
#include "zygote/set_id_filter.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The same on every architecture, and newer than some systems' headers. */
enum { FCHMODAT2 = 452 };

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "LOAD takes an argument's low half");

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define SKIP_UNLESS(test, value, count) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, 0, count)
#define FAIL(number) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (number))
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define JUDGE_MODE(index)                                                                          \
    LOAD(args[index]), SKIP_UNLESS(BPF_JSET, S_ISUID | S_ISGID, 1), FAIL(EPERM), ALLOW
#define CHECK(call, mode_index) SKIP_UNLESS(BPF_JEQ, call, 4), JUDGE_MODE(mode_index)
/* Unless it makes a file, the mode is whatever lay in the register. */
#define CHECK_OPEN(call, flags_index)                                                              \
    SKIP_UNLESS(BPF_JEQ, call, 6), LOAD(args[flags_index]),                                        \
        SKIP_UNLESS(BPF_JSET, O_CREAT | (O_TMPFILE & ~O_DIRECTORY), 3),                            \
        JUDGE_MODE((flags_index) + 1)

bool set_id_filter_install(bool allows_openat2, error *err)
{
    struct sock_filter rules[] = {
        LOAD(nr),
#ifdef SYS_open
        CHECK_OPEN(SYS_open, 1),
        CHECK(SYS_creat, 1),
        CHECK(SYS_chmod, 1),
        CHECK(SYS_mknod, 1),
#endif
        CHECK_OPEN(SYS_openat, 2),
        CHECK(SYS_fchmod, 1),
        CHECK(SYS_fchmodat, 2),
        CHECK(FCHMODAT2, 2),
        CHECK(SYS_mknodat, 2),
        /* A filter cannot see its mode. Programs fall back to openat. */
        SKIP_UNLESS(BPF_JEQ, allows_openat2 ? ~0U : SYS_openat2, 1),
        FAIL(ENOSYS),
        ALLOW,
    };
    struct sock_fprog filter = {ARRAY_LEN(rules), rules};
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) == 0 ||
           error_errno(err, errno, "forbid set-id files");
}
