#include "monitor/quota.h"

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

void quota_mark(int dir)
{
    struct fsxattr attributes;
    if (!set_limit(dir, 0) || ioctl(dir, FS_IOC_FSGETXATTR, &attributes) < 0)
        return;
    attributes.fsx_projid = project_of(dir);
    attributes.fsx_xflags |= FS_XFLAG_PROJINHERIT;
    ioctl(dir, FS_IOC_FSSETXATTR, &attributes);
}

void quota_limit(int dir, uint64_t bytes)
{
    set_limit(dir, bytes);
}
