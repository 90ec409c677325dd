#include "image/adapt/switch_root.h"

#include "base/alloc.h"
#include "base/dir.h"
#include "base/file.h"
#include "base/path.h"
#include "protocol/sandbox_variables.h"
#include "protocol/supervisor.h"
#include "templates/image_layout.h"

#include <stdio.h>

static bool is_kept(const char *path)
{
    static const char *const kept[] = {"/proc",    "/sys",           "/dev", PATHS_RUNTIME_MOUNT,
                                       IMAGE_PULL, GUEST_CHECKPOINTS};
    for (size_t i = 0; i < ARRAY_LEN(kept); i++) {
        if (strcmp(path, kept[i]) == 0)
            return true;
    }
    return false;
}

static bool move_in(const char *folder, error *err)
{
    AUTO_FREE char *source = xasprintf(IMAGE_PULL_ROOT "%s", folder);
    AUTO_DIR DIR *entries = opendir(source);
    if (!entries)
        return errno == ENOENT || error_errno(err, errno, "open the image's %s", folder);
    for (const char *name; (name = dir_next(entries));) {
        AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
        if (!is_kept(path) && !path_is_within(GUEST_CHECKPOINTS, path) &&
            renameat(dirfd(entries), name, AT_FDCWD, path) < 0)
            return error_errno(err, errno, "move the image's %s into place", path);
    }
    return true;
}

/* The folders on the way to the checkpoints stay, because those are mounted. */
static bool replace(const char *folder, error *err)
{
    AUTO_DIR DIR *entries = opendir(*folder ? folder : "/");
    if (!entries)
        return error_errno(err, errno, "open %s/", folder);
    for (const char *name; (name = dir_next(entries));) {
        AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
        if (!is_kept(path) &&
            !(path_is_within(GUEST_CHECKPOINTS, path) ? replace(path, err)
                                                      : file_remove_tree(AT_FDCWD, path, err)))
            return false;
    }
    return move_in(folder, err);
}

bool switch_root(error *err)
{
    if (chdir("/") < 0)
        return error_errno(err, errno, "enter /");
    return replace("", err) && file_remove_tree(AT_FDCWD, IMAGE_PULL, err) &&
           file_make_dirs(AT_FDCWD, getenv(SANDBOX_VARIABLE_WORKDIR) ?: "/", 0755, err);
}
