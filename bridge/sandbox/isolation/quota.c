#include "sandbox/isolation/quota.h"

#include "base/file.h"

#include <linux/fs.h>
#include <linux/quota.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* From the inode number, which no other folder has while this one exists, and far above the ids
 * that an administrator would choose. */
static uint32_t project_of(int dir)
{
    struct stat found = {0};
    fstat(dir, &found);
    return 0x80000000U | (uint32_t)(found.st_ino % 0x7FFFFFFF);
}

static bool set_limit(int dir, uint64_t bytes)
{
    struct if_dqblk limit = {.dqb_bhardlimit = bytes / QIF_DQBLKSIZE, .dqb_valid = QIF_BLIMITS};
    return syscall(SYS_quotactl_fd, dir, QCMD((unsigned)Q_SETQUOTA, PRJQUOTA), project_of(dir),
                   &limit) == 0;
}

void quota_mark(const char *dir)
{
    AUTO_FD int fd = file_open_dir(AT_FDCWD, dir, NULL);
    struct fsxattr attributes;
    if (fd < 0 || !set_limit(fd, 0) || ioctl(fd, FS_IOC_FSGETXATTR, &attributes) < 0)
        return;
    attributes.fsx_projid = project_of(fd);
    attributes.fsx_xflags |= FS_XFLAG_PROJINHERIT;
    ioctl(fd, FS_IOC_FSSETXATTR, &attributes);
}

void quota_limit(const char *dir, uint64_t bytes)
{
    AUTO_FD int fd = file_open_dir(AT_FDCWD, dir, NULL);
    if (fd >= 0)
        set_limit(fd, bytes);
}
