#include "server/sandboxes/folder.h"

#include "base/alloc.h"
#include "base/dir.h"
#include "base/disk_usage.h"
#include "base/file.h"
#include "base/id.h"
#include "protocol/monitor.h"
#include "protocol/stored_contexts.h"
#include "protocol/supervisor.h"
#include "server/sandboxes/sandbox.h"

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
        if (id_is_hex(name, SANDBOX_ID_SIZE - 1))
            json_array_append_new(names, json_string(name));
    }
    return names;
}

bool folder_make(const char *dir, error *err)
{
    if (!file_make_dirs(AT_FDCWD, dir, 0700, err))
        return false;
    AUTO_FD int fd = file_open_dir(AT_FDCWD, dir, err);
    return fd >= 0 && disk_check_room(fd, 0, err);
}

bool folder_has_memory(const char *dir)
{
    AUTO_FREE char *path = xasprintf("%s/" SAVED_MEMORY_FOLDER, dir);
    AUTO_DIR DIR *names = opendir(path);
    return names && dir_next(names);
}

bool folder_copy(const isolation *iso, isolation_place from, const isolation_place *to,
                 size_t count, const template *t, bool files_only, error *err)
{
    bool ok = isolation_copy(iso, from, to, count, t, files_only, err);
    for (size_t i = 0; ok && i < count; i++)
        ok = folder_has_memory(to[i].dir) || stored_contexts_expect_rebuild(to[i].dir, err);
    return ok;
}

bool folder_sync(const char *dir, error *err)
{
    AUTO_FD int fd = file_open_dir(AT_FDCWD, dir, err);
    return fd >= 0 && (syncfs(fd) == 0 || error_errno(err, errno, "sync the sandbox's files"));
}

bool folder_sync_copy(const char *dir, error *err)
{
    static const char *const names[] = {SUPERVISOR_CONTEXTS_FILE, ".", ".."};
    AUTO_FD int folder = file_open_dir(AT_FDCWD, dir, err);
    for (size_t i = 0; folder >= 0 && i < ARRAY_LEN(names); i++) {
        AUTO_FD int fd = openat(folder, names[i], O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        if (fd < 0 ? errno != ENOENT : fsync(fd) < 0)
            return error_errno(err, errno, "sync the copy");
    }
    return folder >= 0;
}
