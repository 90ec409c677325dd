#include "monitor/volume.h"

#include "base/alloc.h"
#include "base/disk_usage.h"
#include "base/file.h"
#include "ipc/spawn.h"
#include "isolation/identity.h"
#include "isolation/linux/mounts.h"
#include "monitor/disk_image.h"
#include "protocol/monitor.h"

#include <sys/mount.h>
#include <sys/param.h>
#include <sys/stat.h>

/* Shuts the server out of the files, whatever their modes. */
#define CONTENT "content"
#define IMAGE "volume.ext4"
/* Present on every host, and of no use here. */
#define MOUNT_POINT "/sys/bus"

typedef struct {
    int dir;
    int tree;
    bool has_image;
    uint32_t size_mb;
} member;

bool volume_read_name(const json_t *request, volume_name *out, error *err)
{
    int64_t size_mb = 0;
    if (!request_folder(request, &out->folder, err) ||
        !json_field_integer(request, "size_mb", 1, INT32_MAX, &size_mb, err))
        return false;
    out->size_mb = (uint32_t)size_mb;
    return (size_mb > 0 && span_starts_with(span_of(out->folder.path), VOLUMES_FOLDER "/")) ||
           error_set(err, ERR_INVALID, "a volume needs a volume's folder and a size");
}

/* One that root still owns is new, or was left so by a crash. */
static int open_own_folder(const monitor_config *config, int parent, const char *name, mode_t mode,
                           uint32_t owner, error *err)
{
    bool is_new = mkdirat(parent, name, 0700) == 0;
    AUTO_FD int dir = is_new || errno == EEXIST || error_errno(err, errno, "make a folder")
                          ? file_open_dir_beneath(parent, name, err)
                          : -1;
    struct stat found;
    if (dir < 0 || !(config->is_root ? fstat(dir, &found) == 0 && found.st_uid == 0 : is_new))
        return TAKE_FD(dir);
    uid_t id = config->is_root ? identity_slot_base(0) + owner : (uid_t)-1;
    if (fchmod(dir, mode) == 0 && fchown(dir, id, id) == 0 && fsync(dir) == 0 && fsync(parent) == 0)
        return TAKE_FD(dir);
    error_errno(err, errno, "set the owner of a folder");
    return -1;
}

static int open_files(const monitor_config *config, int store, uint32_t uid_slot, error *err)
{
    AUTO_FD int content = open_own_folder(config, store, CONTENT, 0700, 0, err);
    AUTO_FD int files =
        content < 0 ? -1 : open_own_folder(config, content, "files", 0755, SPAWN_USER_ID, err);
    id_range ids = {identity_slot_base(0), identity_slot_base(uid_slot),
                    config->is_root && uid_slot > 0 ? IDENTITY_SLOT_SIZE : 0};
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", files);
    return files < 0 ? -1 : mounts_open_shifted(path, ids, err);
}

/* Linux before 6.15 clones no part of a detached mount. */
static int open_image(const monitor_config *config, int dir, uint32_t size_mb, uint32_t uid_slot,
                      error *err)
{
    bool is_made =
        file_exists(dir, IMAGE) || (disk_image_make(config, dir, IMAGE, size_mb, err) &&
                                    (fsync(dir) == 0 || error_errno(err, errno, "sync")));
    AUTO_FD int image = is_made ? disk_image_mount(dir, IMAGE, err) : -1;
    if (image < 0 || (move_mount(image, "", AT_FDCWD, MOUNT_POINT, MOVE_MOUNT_F_EMPTY_PATH) < 0 &&
                      !error_errno(err, errno, "attach the volume's image")))
        return -1;
    AUTO_FD int top = file_open_dir(image, ".", err);
    int tree = top < 0 ? -1 : open_files(config, top, uid_slot, err);
    umount2(MOUNT_POINT, MNT_DETACH);
    return tree;
}

int volume_open(const monitor_config *config, const volume_name *name, uint32_t uid_slot,
                volume_set *written, error *err)
{
    AUTO_FD int dir = request_open(config, name->folder.path, err);
    if (dir < 0)
        return -1;
    bool has_image =
        file_exists(dir, IMAGE) || (config->has_disk_images && !file_exists(dir, CONTENT));
    AUTO_FD int tree = has_image ? open_image(config, dir, name->size_mb, uid_slot, err)
                                 : open_files(config, dir, uid_slot, err);
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    if (tree < 0 ||
        (!written && mount_setattr(tree, "", AT_EMPTY_PATH, &read_only, sizeof read_only) < 0 &&
         !error_errno(err, errno, "make the volume read-only")))
        return -1;
    if (written) {
        member added = {TAKE_FD(dir), fcntl(tree, F_DUPFD_CLOEXEC, 0), has_image, name->size_mb};
        buffer_append(&written->volumes, &added, sizeof added);
    }
    return TAKE_FD(tree);
}

bool volume_set_reserve(const volume_set *set, host_reserve *reserve, error *err)
{
    const member *members = (const member *)set->volumes.data;
    for (size_t i = 0; i < set->volumes.len / sizeof *members; i++) {
        if (members[i].has_image &&
            !host_reserve_add(reserve, members[i].dir, IMAGE, members[i].tree, err))
            return false;
    }
    return true;
}

int64_t volume_set_room_bytes(const volume_set *set)
{
    const member *members = (const member *)set->volumes.data;
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < set->volumes.len / sizeof *members; i++) {
        if (members[i].has_image)
            continue;
        int64_t used = (int64_t)disk_usage_of(members[i].dir, CONTENT);
        least = MIN(least, (int64_t)members[i].size_mb * (int64_t)MIB - used);
    }
    return least;
}
