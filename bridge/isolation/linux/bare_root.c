#include "isolation/linux/bare_root.h"

#include "base/file.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* Where the root is put together. */
#define STAGE "/sys"

static bool attach(const bare_mount *m, error *err)
{
    AUTO_FD int tree = m->tree;
    const char *point = m->path + 1;
    if (!file_make_dirs(AT_FDCWD, point, 0755, err))
        return false;
    return (tree < 0 ? mount("tmpfs", point, "tmpfs", MS_RDONLY, NULL)
                     : move_mount(tree, "", AT_FDCWD, point, MOVE_MOUNT_F_EMPTY_PATH)) == 0 ||
           error_errno(err, errno, "mount %s", m->path);
}

bool bare_root_enter(const bare_mount *mounts, size_t count, error *err)
{
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("tmpfs", STAGE, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") < 0 || chdir(STAGE) < 0)
        return error_errno(err, errno, "make an empty root");
    mode_t usual = umask(022);
    for (size_t i = 0; i < count; i++) {
        if (!attach(&mounts[i], err))
            return false;
    }
    umask(usual);
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    return (mount_setattr(AT_FDCWD, ".", 0, &read_only, sizeof read_only) == 0 ||
            error_errno(err, errno, "make the root read-only")) &&
           bare_root_pivot(err);
}

/* With both arguments the same, the old root ends up on top, and needs no folder. */
bool bare_root_pivot(error *err)
{
    return (syscall(SYS_pivot_root, ".", ".") == 0 && umount2(".", MNT_DETACH) == 0 &&
            chdir("/") == 0) ||
           error_errno(err, errno, "change to the new root");
}
