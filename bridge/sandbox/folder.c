#include "sandbox/folder.h"

#include "base/alloc.h"
#include "base/dir.h"
#include "base/file.h"
#include "sandbox/as_owner.h"
#include "sandbox/disk.h"
#include "sandbox/isolation/identity.h"
#include "sandbox/isolation/quota.h"
#include "sandbox/layer_copy.h"
#include "sandbox/sandbox.h"
#include "sandbox/stored_contexts.h"
#include "supervisor/protocol.h"

#include <sys/stat.h>

#define FILES "files"
#define CHECKPOINTS FILES "/var/lib/cellbridge/checkpoints"

json_t *folder_list(const char *state_dir, const char *group, error *err)
{
    AUTO_FREE char *path = xasprintf("%s/%s", state_dir, group);
    if (!file_make_dirs(AT_FDCWD, path, 0700, err))
        return NULL;
    AUTO_DIR DIR *dir = opendir(path);
    if (!dir) {
        error_errno(err, errno, "open %s", path);
        return NULL;
    }
    json_t *names = json_array();
    for (const char *name; (name = dir_next(dir));) {
        size_t digits = strspn(name, "0123456789abcdef");
        if (digits == SANDBOX_ID_SIZE - 1 && !name[digits])
            json_array_append_new(names, json_string(name));
    }
    return names;
}

bool folder_make(const char *dir, error *err)
{
    if (!file_make_dirs(AT_FDCWD, dir, 0700, err))
        return false;
    quota_mark(dir);
    AUTO_FD int fd = file_open_dir(AT_FDCWD, dir, err);
    return fd >= 0 && disk_check_room(fd, 0, err);
}

typedef struct {
    const char *from;
    const char *to;
    layer_copy_shift shift;
} copy_order;

static bool copy_contents(const void *data, error *err)
{
    const copy_order *order = data;
    AUTO_FD int from = file_open_dir(AT_FDCWD, order->from, err);
    AUTO_FD int to = from < 0 ? -1 : file_open_dir(AT_FDCWD, order->to, err);
    return to >= 0 && layer_copy(from, to, FILES, order->shift, err) &&
           layer_copy(from, to, SUPERVISOR_CONTEXTS_FILE, order->shift, err);
}

bool folder_copy(const char *from, uint32_t from_slot, const char *to, uint32_t to_slot, error *err)
{
    copy_order order = {
        from, to, {identity_slot_base(from_slot), identity_slot_base(to_slot), IDENTITY_SLOT_SIZE}};
    return (folder_make(to, err) && as_owner(copy_contents, &order, err) &&
            stored_contexts_expect_rebuild(to, err)) ||
           error_wrap(err, "copy the sandbox's files");
}

bool folder_sync(const char *dir, error *err)
{
    AUTO_FD int fd = file_open_dir(AT_FDCWD, dir, err);
    return fd >= 0 && (syncfs(fd) == 0 || error_errno(err, errno, "sync the sandbox's files"));
}

static bool remove_contexts(const void *dir, error *err)
{
    AUTO_FD int fd = file_open_dir(AT_FDCWD, dir, err);
    if (fd < 0 || !file_remove_tree(fd, SUPERVISOR_CONTEXTS_FILE, err))
        return false;
    AUTO_DIR DIR *checkpoints = dir_adopt(file_open_resolving(
        fd, CHECKPOINTS, O_RDONLY | O_DIRECTORY, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS));
    /* The folder itself stays, for the sandbox's user may have no right to make it again. */
    for (const char *name; checkpoints && (name = dir_next(checkpoints));) {
        if (*name != '.' && !file_remove_tree(dirfd(checkpoints), name, err))
            return false;
    }
    return true;
}

bool folder_forget_variables(const char *dir, error *err)
{
    return as_owner(remove_contexts, dir, err);
}
