#include "monitor/tmpfs_copy.h"

#include "base/alloc.h"
#include "isolation/identity.h"
#include "isolation/linux/mounts.h"
#include "monitor/archiver.h"
#include "monitor/layer_build.h"

#include <fcntl.h>
#include <sys/mount.h>

static bool copy(const monitor_config *config, int from, int to, error *err)
{
    AUTO_FD int empty = archiver_open_empty();
    AUTO_FD int null = open("/dev/null", O_WRONLY | O_CLOEXEC);
    AUTO_FD int reading = -1;
    AUTO_FD int writing = -1;
    archiver packer, unpacker;
    if (!layer_build_pipe(&reading, &writing, err) ||
        !archiver_pack(&packer, config, 0, (archiver_fds){from, writing, empty}, false, err))
        return false;
    fd_close(&writing);
    bool is_started =
        archiver_unpack(&unpacker, config, 0, (archiver_fds){to, reading, null}, INT64_MAX, err);
    fd_close(&reading);
    bool is_unpacked = is_started && archiver_finish(&unpacker, err);
    error cause;
    if (!archiver_finish(&packer, &cause) && cause.code != ERR_UNAVAILABLE)
        *err = cause;
    return is_unpacked;
}

bool tmpfs_copy(const monitor_config *config, const char *path, error *err)
{
    uint32_t owner = config->is_root ? identity_slot_base(0) : 0;
    AUTO_FREE char *options = xasprintf("mode=755,uid=%u,gid=%u", owner, owner);
    AUTO_FD int original = mounts_open_read_only(path, err);
    if (original < 0)
        return false;
    AUTO_FD int cover = mount("tmpfs", path, "tmpfs", MS_NOSUID | MS_NODEV, options) < 0
                            ? -1
                            : open_tree(AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (cover < 0)
        return error_errno(err, errno, "cover %s", path);
    if (!copy(config, original, cover, err))
        return error_wrap(err, "copy %s", path);
    return mount(NULL, path, NULL, MS_REMOUNT | MS_RDONLY, NULL) == 0 ||
           error_errno(err, errno, "make the copy of %s read-only", path);
}
