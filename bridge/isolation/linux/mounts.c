#include "isolation/linux/mounts.h"

#include "base/alloc.h"
#include "base/file.h"
#include "ipc/spawn.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

/* Present on every host, and of no use to the processes that cover them. */
#define LOWER_MOUNT_POINT "/sys/kernel"
#define SCRATCH_MOUNT_POINT "/sys/devices"

static int clone_tree(int dir, const char *path, struct mount_attr *attributes, error *err)
{
    attributes->attr_set |= MOUNT_ATTR_NOSUID;
    attributes->propagation = MS_PRIVATE;
    AUTO_FD int tree = open_tree(dir, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
    if (tree < 0 ||
        mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, attributes, sizeof *attributes) < 0) {
        error_errno(err, errno, attributes->userns_fd ? "mount %s with mapped ids" : "mount %s",
                    path);
        return -1;
    }
    return TAKE_FD(tree);
}

int mounts_open_read_only(const char *path, error *err)
{
    return clone_tree(AT_FDCWD, path,
                      &(struct mount_attr){.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV}, err);
}

static int open_mapped(int dir, const char *path, id_range ids, uint64_t flags, error *err)
{
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_NODEV | flags};
    if (ids.count == 0)
        return clone_tree(dir, path, &attributes, err);
    AUTO_FD int userns = userns_new(ids, err);
    attributes.attr_set |= MOUNT_ATTR_IDMAP;
    attributes.userns_fd = (uint64_t)userns;
    return userns < 0 ? -1 : clone_tree(dir, path, &attributes, err);
}

int mounts_open_shifted(const char *path, id_range ids, error *err)
{
    return open_mapped(AT_FDCWD, path, ids, 0, err);
}

static bool attach(int tree)
{
    return move_mount(tree, "", AT_FDCWD, LOWER_MOUNT_POINT, MOVE_MOUNT_F_EMPTY_PATH) == 0;
}

int mounts_attach_shifted(int dir, id_range ids, error *err)
{
    AUTO_FD int tree = open_mapped(dir, ".", ids, MOUNT_ATTR_RDONLY, err);
    return tree >= 0 && (attach(tree) || error_errno(err, errno, "attach the layers"))
               ? TAKE_FD(tree)
               : -1;
}

int mounts_open_owned_by(int dir, id_range ids, error *err)
{
    return open_mapped(dir, ".", ids, MOUNT_ATTR_NOEXEC | MOUNT_ATTR_NOSYMFOLLOW, err);
}

static bool set_owner(int dir, mode_t mode, uint32_t owner, id_range ids, error *err)
{
    return (fchmod(dir, mode) == 0 &&
            (ids.count == 0 ||
             fchown(dir, ids.outside + owner, ids.outside + SPAWN_USER_ID) == 0)) ||
           error_errno(err, errno, "set the owner of a folder");
}

/* Others can write in dir, so the name may be a link by now. */
static int make_user_dir(int dir, const char *path, mode_t mode, uint32_t owner, id_range ids,
                         error *err)
{
    AUTO_FD int made =
        file_make_dirs(dir, path, 0700, err) ? file_open_dir_beneath(dir, path, err) : -1;
    return made >= 0 && set_owner(made, mode, owner, ids, err) ? TAKE_FD(made) : -1;
}

/* Nothing in a template that another user built can be changed, so the folders that a sandbox
 * cannot do without are made anew in its own layer. */
static bool make_own_folders(int upper, id_range ids, error *err)
{
    static const char *const folders[] = {
        "home", "home/user", "mnt", "root", "run", "tmp", "var", "var/lib", "var/lib/cellbridge",
    };
    for (size_t i = 0; i < ARRAY_LEN(folders); i++) {
        AUTO_FD int made = make_user_dir(upper, folders[i], 0755, SPAWN_USER_ID, ids, err);
        if (made < 0)
            return false;
    }
    return true;
}

/* An overlay's root has the attributes of its upper layer alone. */
static bool take_after(int upper, int layer, error *err)
{
    struct stat root;
    return (fstat(layer, &root) == 0 && fchown(upper, root.st_uid, root.st_gid) == 0 &&
            fchmod(upper, root.st_mode & ALLPERMS) == 0 &&
            futimens(upper, (struct timespec[]){root.st_atim, root.st_mtim}) == 0) ||
           error_errno(err, errno, "set the owner of a folder");
}

/* An upper layer that exists is the sandbox's, and is not entered. */
static int open_upper(const char *lower, const fd_list *layers, int dir, id_range ids, error *err)
{
    struct stat found;
    if (fstatat(dir, "files", &found, AT_SYMLINK_NOFOLLOW) == 0)
        return file_open_dir_beneath(dir, "files", err);
    if (stat(lower, &found) < 0) {
        error_errno(err, errno, "open the template at %s", lower);
        return -1;
    }
    AUTO_FD int upper = make_user_dir(dir, "files", 0775, 0, ids, err);
    return upper >= 0 && (layers->count > 0
                              ? take_after(upper, layers->fds[0], err)
                              : found.st_uid == geteuid() || make_own_folders(upper, ids, err))
               ? TAKE_FD(upper)
               : -1;
}

static bool set_option(int filesystem, const char *name, const char *value)
{
    return fsconfig(filesystem, value ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, name, value, 0) ==
           0;
}

static bool set_folder(int filesystem, const char *name, int dir)
{
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", dir);
    return set_option(filesystem, name, path);
}

/* Layers go by names that tell nothing, since the sandbox can read its mount options. Only real
 * root can record a renamed folder of a lower layer; others get EXDEV. */
static int begin_overlay(const fd_list *layers, const char *bottom, id_range ids)
{
    AUTO_BUFFER buffer names = {0};
    for (size_t i = 0; i < layers->count; i++)
        buffer_printf(&names, "/proc/self/fd/%d:", layers->fds[i]);
    buffer_add_text(&names, bottom);
    AUTO_FD int overlay = fsopen("overlay", FSOPEN_CLOEXEC);
    return overlay >= 0 && set_option(overlay, "lowerdir", buffer_string(&names)) &&
                   set_option(overlay, "index", "off") && set_option(overlay, "metacopy", "off") &&
                   (ids.count > 0 ? set_option(overlay, "redirect_dir", "on")
                                  : set_option(overlay, "userxattr", NULL))
               ? TAKE_FD(overlay)
               : -1;
}

static int finish_overlay(int overlay, bool is_ready, error *err)
{
    int root = is_ready && fsconfig(overlay, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0
                   ? fsmount(overlay, FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)
                   : -1;
    if (root < 0)
        error_errno(err, errno,
                    "mount an overlay (the state folder must be on a local file system that is "
                    "not itself an overlay)");
    return root;
}

int mounts_open_overlay(const char *lower, const fd_list *layers, int dir, id_range ids,
                        bool is_volatile, error *err)
{
    AUTO_FD int work = make_user_dir(dir, "work", 0700, 0, ids, err);
    AUTO_FD int upper = work < 0 ? -1 : open_upper(lower, layers, dir, ids, err);
    AUTO_FD int shifted = upper < 0 ? -1 : mounts_open_shifted(lower, ids, err);
    if (shifted < 0)
        return -1;
    AUTO_FD int overlay = attach(shifted) ? begin_overlay(layers, LOWER_MOUNT_POINT, ids) : -1;
    return finish_overlay(overlay,
                          overlay >= 0 && set_folder(overlay, "upperdir", upper) &&
                              set_folder(overlay, "workdir", work) &&
                              (!is_volatile || set_option(overlay, "volatile", NULL)),
                          err);
}

/* Without xino, a folder lists its names with the inode numbers of their own layers. */
static int merge(const fd_list *layers, const char *bottom, id_range ids, error *err)
{
    AUTO_FD int overlay = begin_overlay(layers, bottom, ids);
    return finish_overlay(overlay, overlay >= 0 && set_option(overlay, "xino", "off"), err);
}

int mounts_open_merged(const char *lower, const fd_list *layers, id_range ids, error *err)
{
    AUTO_FD int shifted = open_mapped(AT_FDCWD, lower, ids, MOUNT_ATTR_RDONLY, err);
    if (shifted < 0 || layers->count == 0)
        return TAKE_FD(shifted);
    return attach(shifted) ? merge(layers, LOWER_MOUNT_POINT, ids, err)
                           : finish_overlay(-1, false, err);
}

int mounts_merge_beneath(int tree, const char *path, int layer, id_range ids, error *err)
{
    if (!attach(tree))
        return finish_overlay(-1, false, err);
    AUTO_FD int point = file_open_dir_beneath(tree, path, err);
    AUTO_FREE char *bottom = xasprintf("/proc/self/fd/%d", point);
    AUTO_FD int cover = point < 0 ? -1 : merge(&(fd_list){{layer}, 1}, bottom, ids, err);
    if (cover < 0)
        return -1;
    return move_mount(cover, "", point, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) == 0
               ? clone_tree(tree, ".", &(struct mount_attr){0}, err)
               : finish_overlay(-1, false, err);
}

int mounts_open_scratch(const char *lower, id_range ids, error *err)
{
    if (unshare(CLONE_NEWNS) < 0 ||
        mount("tmpfs", SCRATCH_MOUNT_POINT, "tmpfs", 0, "size=256m") < 0) {
        error_errno(err, errno, "prepare a root in memory");
        return -1;
    }
    AUTO_FD int dir = file_open_dir(AT_FDCWD, SCRATCH_MOUNT_POINT, err);
    return dir < 0 ? -1 : mounts_open_overlay(lower, &(fd_list){0}, dir, ids, false, err);
}
