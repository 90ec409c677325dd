#include "monitor/layer_view.h"

#include "base/alloc.h"
#include "base/dir.h"
#include "base/file.h"
#include "isolation/identity.h"
#include "isolation/linux/mounts.h"
#include "monitor/archiver.h"
#include "protocol/archive.h"
#include "protocol/supervisor.h"

#include <sys/stat.h>

/* An empty file beside files/, once the layers' hard links have been made there. */
#define LINKED_MARK "linked"

static id_range host_ids(const layer_view *v, uint32_t on_disk)
{
    return (id_range){on_disk, identity_slot_base(v->slot),
                      v->config->is_root ? IDENTITY_SLOT_SIZE : 0};
}

bool layer_view_load(layer_view *v, const folder_name *folder, int dir, error *err)
{
    return layer_store_read_stack(v->store, folder, &v->stack, err) &&
           (v->stack.count > 0 || !file_exists(dir, LAYER_MARK) ||
            error_set(err, ERR_INTERNAL, "the layers of %s are missing from the state folder",
                      folder->path));
}

/* Appends them from the top down. */
static bool open_layers(const layer_view *v, fd_list *layers, error *err)
{
    for (size_t i = v->stack.count; i-- > 0;) {
        AUTO_FREE char *path = xasprintf("%s/" LAYER_FILES, v->stack.names[i]);
        AUTO_FD int files = file_open_dir_beneath(v->store, path, err);
        int layer =
            files < 0 ? -1 : mounts_attach_shifted(files, host_ids(v, identity_slot_base(0)), err);
        if (layer < 0)
            return false;
        layers->fds[layers->count++] = layer;
    }
    return true;
}

/* An overlay does not see what is mounted in its layers, as the checkpoints may be. */
static int add_checkpoints(const layer_view *v, int tree, int files, error *err)
{
    AUTO_FD int owned = tree;
    AUTO_FD int checkpoints = file_open_dir_beneath(files, "." GUEST_CHECKPOINTS, NULL);
    struct stat outer, inner;
    if (tree < 0 || fstat(files, &outer) < 0 || fstat(checkpoints, &inner) < 0 ||
        inner.st_dev == outer.st_dev)
        return TAKE_FD(owned);
    return mounts_merge_beneath(tree, "." GUEST_CHECKPOINTS, checkpoints, host_ids(v, 0), err);
}

int layer_view_open(const layer_view *v, int writable, error *err)
{
    AUTO_FD_LIST fd_list layers = {0};
    bool has_files = writable >= 0 && file_exists(writable, "files");
    if ((has_files &&
         (layers.fds[layers.count++] = file_open_dir_beneath(writable, "files", err)) < 0) ||
        !open_layers(v, &layers, err))
        return -1;
    int tree = mounts_open_merged(template_root(v->template), &layers, host_ids(v, 0), err);
    return has_files ? add_checkpoints(v, tree, layers.fds[0], err) : tree;
}

int layer_view_mount(const layer_view *v, int writable, bool is_volatile, error *err)
{
    AUTO_FD_LIST fd_list layers = {0};
    return open_layers(v, &layers, err)
               ? mounts_open_overlay(template_root(v->template), &layers, writable, host_ids(v, 0),
                                     is_volatile, err)
               : -1;
}

/* The folder itself stays, for the sandbox's user may have no right to make it again. */
bool layer_view_remove_checkpoints(int root, const char *path, error *err)
{
    AUTO_FREE char *whole = xasprintf("%s" GUEST_CHECKPOINTS, path);
    AUTO_DIR DIR *checkpoints = dir_adopt(file_open_dir_beneath(root, whole, NULL));
    for (const char *name; checkpoints && (name = dir_next(checkpoints));) {
        if (!file_remove_tree(dirfd(checkpoints), name, err))
            return false;
    }
    return true;
}

/* Volatile, since each copy would otherwise be synced by itself. */
static bool make_links(const layer_view *v, int writable, int links, error *err)
{
    AUTO_FD int root = layer_view_mount(v, writable, true, err);
    archiver a;
    return root >= 0 &&
           archiver_unpack(&a, v->config, v->slot, (archiver_fds){root, links, -1}, INT64_MAX,
                           err) &&
           archiver_finish(&a, err);
}

/* An overlay parts a lower file from its other names when it is written. So files with several
 * names are copied up together, before the sandbox first runs. The top layer lists them all. */
static bool copy_up_hard_links(const layer_view *v, int writable, error *err)
{
    AUTO_FREE char *path = xasprintf("%s/" LAYER_LINKS, v->stack.names[v->stack.count - 1]);
    AUTO_FD int links = openat(v->store, path, O_RDONLY | O_CLOEXEC);
    struct stat found;
    if (links < 0 || fstat(links, &found) < 0)
        return error_errno(err, errno, "open the layer's list of hard links");
    if (found.st_size == ARCHIVE_END_BYTES || file_exists(writable, LINKED_MARK))
        return true;
    /* Without the mark the sandbox has never run, and anything here is from an earlier try. */
    if (!file_remove_tree(writable, "files", err) || !file_remove_tree(writable, "work", err) ||
        !make_links(v, writable, links, err) || !file_remove_tree(writable, "work", err))
        return error_wrap(err, "copy the files that have several names");
    return (syncfs(writable) == 0 && mknodat(writable, LINKED_MARK, S_IFREG | 0600, 0) == 0 &&
            fsync(writable) == 0) ||
           error_errno(err, errno, "make the file " LINKED_MARK);
}

int layer_view_mount_root(const monitor_config *config, const template *t,
                          const folder_name *folder, int dir, int writable, error *err)
{
    layer_view v = {config, t, -1, folder->uid_slot, {0}};
    if (!file_exists(dir, LAYER_MARK))
        return layer_view_mount(&v, writable, false, err);
    AUTO_FD int store = v.store = layer_store_open(config, err);
    AUTO_FD int root =
        store >= 0 && layer_view_load(&v, folder, dir, err) && copy_up_hard_links(&v, writable, err)
            ? layer_view_mount(&v, writable, false, err)
            : -1;
    /* Checkpoints whose contexts were forgotten can be taken out of a layer only here. */
    return root >= 0 && (file_exists(dir, SUPERVISOR_CONTEXTS_FILE) ||
                         layer_view_remove_checkpoints(root, ".", err))
               ? TAKE_FD(root)
               : -1;
}
