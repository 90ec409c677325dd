#include "protocol/mount_list.h"

#include "base/path.h"
#include "base/paths.h"

#include <limits.h>

static bool check_plain(const char *field, const char *path, error *err)
{
    size_t len = strlen(path);
    bool is_plain = *path == '/' && len < PATH_MAX;
    for (const char *part = path + 1; is_plain && part <= path + len;) {
        size_t part_len = strcspn(part, "/");
        is_plain = part_len > 2 || strspn(part, ".") < part_len;
        part += part_len + 1;
    }
    return is_plain || error_set(err, ERR_INVALID,
                                 "a mount's %s must be the absolute path of a folder other than /, "
                                 "with no '.', '..' or last '/', and '%.200s' is not",
                                 field, path);
}

static bool check_one(const json_t *mount, error *err)
{
    static const char *const reserved[] = {"/proc", "/dev", "/sys", PATHS_RUNTIME_MOUNT,
                                           GUEST_CHECKPOINTS};
    const char *path = "";
    const char *host_path = NULL;
    if (!json_field_string(mount, "path", &path, err) || !check_plain("path", path, err) ||
        !json_field_string(mount, "hostPath", &host_path, err) ||
        (host_path && !check_plain("hostPath", host_path, err)) ||
        !json_field_bool(mount, "readOnly", &(bool){false}, err))
        return false;
    for (size_t i = 0; i < ARRAY_LEN(reserved); i++) {
        if (path_is_within(path, reserved[i]) || path_is_within(reserved[i], path))
            return error_set(err, ERR_INVALID, "nothing can be mounted at %s: the sandbox needs %s",
                             path, reserved[i]);
    }
    return true;
}

bool mount_list_check(const json_t *mounts, error *err)
{
    if (mounts && (!json_is_array(mounts) || json_array_size(mounts) > MOUNT_LIST_MAX))
        return error_set(err, ERR_INVALID, "mounts must be a list of at most %d", MOUNT_LIST_MAX);
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        if (!check_one(json_array_get(mounts, i), err))
            return false;
        const char *path = json_get_string(json_array_get(mounts, i), "path");
        for (size_t earlier = 0; earlier < i; earlier++) {
            if (strcmp(path, json_get_string(json_array_get(mounts, earlier), "path")) == 0)
                return error_set(err, ERR_INVALID, "two folders are to be mounted at %s", path);
        }
    }
    return true;
}

bool mount_list_covers(const json_t *mounts, const char *path)
{
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        const char *top = json_get_string(json_array_get(mounts, i), "path");
        if (top && path_is_within(path, top))
            return true;
    }
    return false;
}
