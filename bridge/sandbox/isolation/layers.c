#include "sandbox/isolation/layers.h"

#include "base/alloc.h"
#include "base/file.h"
#include "ipc/spawn.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

/* Present on every host, and of no use to the processes that cover them. */
#define LOWER_MOUNT_POINT "/sys/kernel"
#define SCRATCH_MOUNT_POINT "/sys/devices"

static int clone_tree(const char *path, struct mount_attr *attributes, error *err)
{
    attributes->attr_set |= MOUNT_ATTR_NOSUID;
    attributes->propagation = MS_PRIVATE;
    AUTO_FD int tree =
        open_tree(AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
    if (tree < 0 ||
        mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, attributes, sizeof *attributes) < 0) {
        error_errno(err, errno, attributes->userns_fd ? "mount %s with mapped ids" : "mount %s",
                    path);
        return -1;
    }
    return TAKE_FD(tree);
}

int layers_open_read_only(const char *path, error *err)
{
    return clone_tree(path, &(struct mount_attr){.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV},
                      err);
}

int layers_open_shifted(const char *path, id_range ids, error *err)
{
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_NODEV};
    if (ids.count == 0)
        return clone_tree(path, &attributes, err);
    AUTO_FD int userns = userns_new(ids, err);
    attributes.attr_set |= MOUNT_ATTR_IDMAP;
    attributes.userns_fd = (uint64_t)userns;
    return userns < 0 ? -1 : clone_tree(path, &attributes, err);
}

static bool make_user_dir(const char *path, mode_t mode, uint32_t owner, id_range ids, error *err)
{
    bool made =
        mkdir(path, mode) == 0 && chmod(path, mode) == 0 &&
        (ids.count == 0 || chown(path, ids.outside + owner, ids.outside + SPAWN_USER_ID) == 0);
    return made || error_errno(err, errno, "make folder %s", path);
}

/* Nothing in a template that another user built can be changed, so the folders that a sandbox
 * cannot do without are made anew in its own layer. */
static bool make_own_folders(id_range ids, error *err)
{
    static const char *const folders[] = {
        "files/home", "files/home/user", "files/root",    "files/run",
        "files/tmp",  "files/var",       "files/var/lib", "files/var/lib/cellbridge",
    };
    for (size_t i = 0; i < ARRAY_LEN(folders); i++) {
        if (!make_user_dir(folders[i], 0755, SPAWN_USER_ID, ids, err))
            return false;
    }
    return true;
}

/* Works in the current folder. An upper layer that exists is the sandbox's, and is not entered. */
static bool make_upper(const char *lower, id_range ids, error *err)
{
    if (!file_make_dirs(AT_FDCWD, "work", 0700, err))
        return false;
    struct stat found;
    if (lstat("files", &found) == 0)
        return true;
    if (stat(lower, &found) < 0)
        return error_errno(err, errno, "open the template at %s", lower);
    return make_user_dir("files", 0775, 0, ids, err) &&
           (found.st_uid == geteuid() || make_own_folders(ids, err));
}

static bool set_option(int filesystem, const char *name, const char *value)
{
    return fsconfig(filesystem, value ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, name, value, 0) ==
           0;
}

/* Layers go by relative or fixed names, since the sandbox can read its mount options. */
static int overlay_here(const char *lower, id_range ids, error *err)
{
    AUTO_FD int shifted = make_upper(lower, ids, err) ? layers_open_shifted(lower, ids, err) : -1;
    if (shifted < 0)
        return -1;
    AUTO_FD int overlay = fsopen("overlay", FSOPEN_CLOEXEC);
    /* Only real root can record a renamed folder of the lower layer; others get EXDEV. */
    bool made =
        overlay >= 0 &&
        move_mount(shifted, "", AT_FDCWD, LOWER_MOUNT_POINT, MOVE_MOUNT_F_EMPTY_PATH) == 0 &&
        set_option(overlay, "lowerdir", LOWER_MOUNT_POINT) &&
        set_option(overlay, "upperdir", "files") && set_option(overlay, "workdir", "work") &&
        set_option(overlay, "index", "off") && set_option(overlay, "metacopy", "off") &&
        (ids.count > 0 ? set_option(overlay, "redirect_dir", "on")
                       : set_option(overlay, "userxattr", NULL)) &&
        fsconfig(overlay, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0;
    int root = made ? fsmount(overlay, FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV) : -1;
    if (root < 0)
        error_errno(err, errno,
                    "mount an overlay (the state folder must be on a local file system that is "
                    "not itself an overlay)");
    return root;
}

static int overlay_in(const char *lower, const char *dir, bool in_memory, id_range ids, error *err)
{
    AUTO_FD int back = unshare(CLONE_NEWNS) == 0 ? open(".", O_PATH | O_CLOEXEC) : -1;
    if (back < 0 || (in_memory && mount("tmpfs", dir, "tmpfs", 0, "size=256m") < 0) ||
        chdir(dir) < 0) {
        error_errno(err, errno, "prepare a root in %s", dir);
        return -1;
    }
    AUTO_FD int root = overlay_here(lower, ids, err);
    if (fchdir(back) == 0)
        return TAKE_FD(root);
    error_errno(err, errno, "return from %s", dir);
    return -1;
}

int layers_open_overlay(const char *lower, const char *dir, id_range ids, error *err)
{
    return overlay_in(lower, dir, false, ids, err);
}

int layers_open_scratch(const char *lower, id_range ids, error *err)
{
    return overlay_in(lower, SCRATCH_MOUNT_POINT, true, ids, err);
}
