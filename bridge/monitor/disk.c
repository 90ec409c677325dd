#include "monitor/disk.h"

#include "base/alloc.h"
#include "base/file.h"
#include "ipc/spawn.h"
#include "monitor/disk_image.h"
#include "protocol/monitor.h"
#include "protocol/shim.h"
#include "protocol/supervisor.h"

#include <pthread.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

/* Present on every host, and of no use here. Mounts are piled on it, and used by descriptor. */
#define MOUNT_POINT "/sys/bus"

static const char *const image_names[DISK_IMAGE_COUNT] = {SANDBOX_FILES_IMAGE, "checkpoints.ext4"};

/* Mounting an overlay takes a few inodes, so these are held for the next start of a full disk. */
static const char *const spare_inodes[] = {"spare-1", "spare-2", "spare-3", "spare-4"};

static bool attach(int tree, error *err)
{
    return move_mount(tree, "", AT_FDCWD, MOUNT_POINT, MOVE_MOUNT_F_EMPTY_PATH) == 0 ||
           error_errno(err, errno, "attach the sandbox's disk");
}

static int open_image(int dir, size_t which, error *err)
{
    AUTO_FD int mount = disk_image_mount(dir, image_names[which], err);
    return mount >= 0 && attach(mount, err) ? file_open_dir(mount, ".", err) : -1;
}

static bool show_checkpoints(int dir, int folder, error *err)
{
    AUTO_FD int point = file_open_dir_beneath(folder, "files" GUEST_CHECKPOINTS, NULL);
    if (point < 0)
        return true;
    AUTO_FD int checkpoints = open_image(dir, DISK_CHECKPOINTS, err);
    if (checkpoints < 0)
        return false;
    AUTO_FD int tree = open_tree(checkpoints, "files", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    return (tree < 0 ? errno == ENOENT
                     : move_mount(tree, "", point, "",
                                  MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) == 0) ||
           error_errno(err, errno, "mount the checkpoints");
}

int disk_open(int dir, error *err)
{
    if (!file_exists(dir, image_names[DISK_FILES]))
        return file_open_dir(dir, ".", err);
    AUTO_FD int folder = open_image(dir, DISK_FILES, err);
    return folder >= 0 && show_checkpoints(dir, folder, err) ? TAKE_FD(folder) : -1;
}

/* Gives the mounts of those that it has made the sandbox's. */
static void adopt_spares(const keeper_setup *setup, const start_request *request,
                         const disk_sizes *sizes, int mounts[DISK_IMAGE_COUNT])
{
    AUTO_FD_LIST fd_list set = {0};
    if (!spare_disk_take(setup->spare_disk, sizes, &set))
        return;
    AUTO_FD int dir = file_open_dir_beneath(setup->state, request->folder.path, NULL);
    for (size_t i = 0; i < DISK_IMAGE_COUNT; i++) {
        if (linkat(set.fds[i], "", dir, image_names[i], AT_EMPTY_PATH) == 0)
            mounts[i] = TAKE_FD(set.fds[DISK_IMAGE_COUNT + i]);
    }
}

typedef struct {
    int dir;
    const char *name;
    int mount;
    error failure;
} mounting;

static void *mount_image(void *data)
{
    mounting *m = data;
    if (m->mount < 0)
        m->mount = disk_image_mount(m->dir, m->name, &m->failure);
    return NULL;
}

/* Side by side, as each mostly waits for the host's disk. */
static bool mount_images(disk *d, const int spares[DISK_IMAGE_COUNT], error *err)
{
    mounting both[] = {{d->dir, image_names[0], spares[0], {0}},
                       {d->dir, image_names[1], spares[1], {0}}};
    pthread_t thread;
    bool has_thread = spares[1] < 0 && pthread_create(&thread, NULL, mount_image, &both[1]) == 0;
    mount_image(&both[0]);
    if (has_thread)
        pthread_join(thread, NULL);
    else
        mount_image(&both[1]);
    for (size_t i = 0; i < DISK_IMAGE_COUNT; i++) {
        AUTO_FD int mount = both[i].mount;
        if (mount < 0)
            *err = both[i].failure;
        if (mount < 0 || !attach(mount, err) ||
            (d->folders[i] = file_open_dir(mount, ".", err)) < 0)
            return false;
        host_reserve_lift(mount);
        for (size_t spare = 0; spare < ARRAY_LEN(spare_inodes); spare++)
            unlinkat(mount, spare_inodes[spare], 0);
    }
    return true;
}

bool disk_mount(disk *d, const keeper_setup *setup, const start_request *request, int dir,
                error *err)
{
    const monitor_config *config = setup->config;
    bool is_new = !file_exists(dir, image_names[DISK_FILES]);
    *d = (disk){.dir = dir,
                .has_images = !is_new || (config->has_disk_images && !file_exists(dir, "files")),
                .folders = {dir, -1},
                .reserve.dirty = config->dirty_table};
    if (!d->has_images)
        return true;
    uint32_t memory_mb = MIN(request->limits.memory_mb, INT32_MAX / 2);
    disk_sizes sizes = {{request->limits.disk_mb, memory_mb * CHECKPOINTS_PER_MEMORY}};
    int spares[DISK_IMAGE_COUNT] = {-1, -1};
    if (is_new)
        adopt_spares(setup, request, &sizes, spares);
    for (size_t i = 0; i < DISK_IMAGE_COUNT; i++) {
        if (!disk_image_make(config, dir, image_names[i], sizes.mb[i], err))
            return false;
    }
    return mount_images(d, spares, err);
}

/* One name at a time, since any may be a link of the sandbox's. */
static int make_user_folder(int top, const char *path, id_range ids)
{
    AUTO_FREE char *names = xstrdup(path);
    AUTO_FD int folder = file_open_dir(top, ".", NULL);
    uint32_t user = ids.outside + SPAWN_USER_ID;
    for (char *rest = names, *name; folder >= 0 && (name = strsep(&rest, "/"));) {
        AUTO_FD int parent = TAKE_FD(folder);
        bool is_new = mkdirat(parent, name, 0700) == 0;
        folder = file_open_dir_beneath(parent, name, NULL);
        /* For the last, this also puts it in the upper layer, where disk_open needs it. */
        if ((is_new || !rest) && (fchown(folder, user, user) < 0 || fchmod(folder, 0755) < 0))
            return -1;
    }
    return TAKE_FD(folder);
}

/* An overlay on the root's own folder, through which the checkpoints of shared layers show. If the
 * sandbox has put something else in the way, its checkpoints go where that leads. */
static bool cover_checkpoints(int image, int root, id_range ids, error *err)
{
    AUTO_FD int lower = make_user_folder(root, &GUEST_CHECKPOINTS[1], ids);
    if (lower < 0)
        return true;
    AUTO_FD int upper = make_user_folder(image, "files", ids);
    AUTO_FD int work = make_user_folder(image, "work", ids);
    AUTO_FREE char *point = xasprintf("/proc/self/fd/%d", lower);
    AUTO_FREE char *options =
        xasprintf("lowerdir=%s,upperdir=/proc/self/fd/%d,workdir=/proc/self/fd/%d,index=off,"
                  "metacopy=off,redirect_dir=off",
                  point, upper, work);
    return mount("overlay", point, "overlay", MS_NOSUID | MS_NODEV, options) == 0 ||
           error_errno(err, errno, "mount the checkpoints");
}

static bool enforce_limits(disk *d, error *err)
{
    for (size_t i = 0; i < DISK_IMAGE_COUNT; i++) {
        for (size_t spare = 0; spare < ARRAY_LEN(spare_inodes); spare++)
            mknodat(d->folders[i], spare_inodes[spare], S_IFREG, 0);
        if (!host_reserve_add(&d->reserve, d->dir, image_names[i], d->folders[i], err))
            return false;
    }
    return true;
}

int disk_complete_root(disk *d, int overlay, id_range ids, error *err)
{
    if (overlay < 0 || !d->has_images)
        return overlay;
    AUTO_FD int top = overlay;
    if (!attach(top, err) || !cover_checkpoints(d->folders[DISK_CHECKPOINTS], top, ids, err) ||
        !enforce_limits(d, err))
        return -1;
    AUTO_FD int root =
        open_tree(top, "", AT_EMPTY_PATH | AT_RECURSIVE | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    /* The overlays must go with the sandbox's processes, before its folder is unlocked. */
    if (root >= 0 && umount2(MOUNT_POINT, MNT_DETACH) == 0)
        return TAKE_FD(root);
    error_errno(err, errno, "put the root together");
    return -1;
}

uint64_t disk_used_bytes(const disk *d)
{
    struct statvfs space = {0};
    fstatvfs(d->folders[DISK_FILES], &space);
    return (space.f_blocks - space.f_bfree) * space.f_frsize;
}
