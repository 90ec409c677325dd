#include "monitor/volume.h"

#include "base/alloc.h"
#include "base/file.h"
#include "ipc/spawn.h"
#include "isolation/identity.h"
#include "isolation/linux/mounts.h"
#include "protocol/monitor.h"

#include <sys/stat.h>

/* Shuts the server out of the files, whatever their modes. */
#define CONTENT "content"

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

int volume_open(const monitor_config *config, const volume_name *name, uint32_t uid_slot,
                error *err)
{
    AUTO_FD int dir = request_open(config, name->folder.path, err);
    return dir < 0 ? -1 : open_files(config, dir, uid_slot, err);
}
