#include "gvisor/host/saved_memory.h"

#include "base/alloc.h"
#include "base/dir.h"
#include "base/file.h"
#include "ipc/json_file.h"
#include "protocol/monitor.h"
#include "protocol/supervisor.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#define MEMORY "/" MEMORY_FOLDER
#define DRAFT GVISOR_STORE "/draft"
#define MANIFEST "/manifest.json"
#define READ_ONLY_VIEW "/loading"

enum { FORMAT_VERSION = 1, MAX_MANIFEST_BYTES = 16 * 1024 * 1024, LOAD_ATTEMPTS = 2 };

bool saved_memory_exists(const char *store)
{
    AUTO_FREE char *path = xasprintf("%s" MEMORY, store);
    return access(path, F_OK) == 0;
}

static json_t *stamp_of(const struct stat *file)
{
    return json_pack("[II]", (json_int_t)file->st_size, (json_int_t)file->st_mtime);
}

/* Its path is from a root of gVisor's own, so the part that leads to it here is searched for. A
 * library that was replaced while it was open has no such part, and will match nothing. */
static void note_if_read_only(int open_files, const char *fd, json_t *files)
{
    char path[PATH_MAX] = {0};
    AUTO_FD int file = openat(open_files, fd, O_PATH | O_CLOEXEC);
    struct stat status;
    struct statvfs mount;
    if (fstat(file, &status) < 0 || !S_ISREG(status.st_mode) || fstatvfs(file, &mount) < 0 ||
        !(mount.f_flag & ST_RDONLY) || readlinkat(open_files, fd, path, sizeof path - 1) < 0)
        return;
    for (const char *name = path; name; name = strchr(name + 1, '/')) {
        AUTO_FREE char *shown = xasprintf(GVISOR_GUEST "%s", name);
        struct stat found;
        if (stat(shown, &found) < 0 || found.st_ino != status.st_ino ||
            found.st_dev != status.st_dev)
            continue;
        if (!span_starts_with(span_of(name), GUEST_MOUNTS "/"))
            json_object_set_new(files, name, stamp_of(&status));
        return;
    }
    if (status.st_nlink == 0 && (strstr(path, "/usr/") || strstr(path, "/lib")))
        json_object_set_new(files, path, stamp_of(&status));
}

static json_t *version_of(const json_t *start)
{
    return json_object_get(json_object_get(start, "manifest"), "version");
}

static bool write_manifest(const json_t *start, error *err)
{
    AUTO_DIR DIR *open_files = dir_adopt(machine_open_files(err));
    if (!open_files)
        return false;
    json_t *files = json_object();
    AUTO_JSON json_t *manifest =
        json_pack("{si sO sO* so}", "version", FORMAT_VERSION, "template", version_of(start),
                  "mounts", json_object_get(start, "mounts"), "files", files);
    for (const char *fd; (fd = dir_next(open_files));)
        note_if_read_only(dirfd(open_files), fd, files);
    AUTO_BUFFER buffer text = {0};
    json_write(&text, manifest);
    return file_write(AT_FDCWD, DRAFT MANIFEST, buffer_span(&text), 0644, err);
}

static bool check_manifest(const json_t *start, error *err)
{
    AUTO_JSON json_t *manifest =
        json_file_read_at(AT_FDCWD, READ_ONLY_VIEW MANIFEST, MAX_MANIFEST_BYTES, err);
    if (!manifest)
        return false;
    if (json_get_integer(manifest, "version", 0) != FORMAT_VERSION)
        return error_set(err, ERR_UNSUPPORTED, "a newer cellbridge saved it");
    if (!json_equal(json_object_get(manifest, "template"), version_of(start)))
        return error_set(err, ERR_CONFLICT, "it was saved on another version of the template");
    const json_t *mounts = json_object_get(manifest, "mounts");
    if (json_array_size(mounts) > 0 && !json_equal(mounts, json_object_get(start, "mounts")))
        return error_set(err, ERR_CONFLICT, "it was saved with other mounts");
    const char *name;
    json_t *saved;
    json_object_foreach (json_object_get(manifest, "files"), name, saved) {
        AUTO_FREE char *path = xasprintf(GVISOR_GUEST "%s", name);
        struct stat status;
        AUTO_JSON json_t *found = stat(path, &status) == 0 ? stamp_of(&status) : NULL;
        if (!json_equal(found, saved))
            return error_set(err, ERR_CONFLICT, "%s, which a process had open, has changed",
                             strstr(name, "/usr/") ?: name);
    }
    return true;
}

/* Copies share these files, and gVisor could open one again for writing. */
static bool show_read_only(const char *store, error *err)
{
    AUTO_FREE char *path = xasprintf("%s" MEMORY, store);
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    return file_make_dirs(AT_FDCWD, READ_ONLY_VIEW, 0755, err) &&
           ((mount(path, READ_ONLY_VIEW, NULL, MS_BIND, NULL) == 0 &&
             mount_setattr(AT_FDCWD, READ_ONLY_VIEW, 0, &read_only, sizeof read_only) == 0) ||
            error_errno(err, errno, "open the saved memory"));
}

/* A failure costs every process, so one that may be passing is not taken at its word. */
bool saved_memory_load(const char *store, const json_t *start, machine *m, error *err)
{
    bool is_loadable = show_read_only(store, err) && check_manifest(start, err);
    bool is_loaded = false;
    for (int attempt = 0; is_loadable && !is_loaded && attempt < LOAD_ATTEMPTS; attempt++)
        is_loaded = machine_start(m, READ_ONLY_VIEW, err);
    umount2(READ_ONLY_VIEW, MNT_DETACH);
    return is_loaded;
}

static bool sync_with(int (*how)(int), const char *path)
{
    AUTO_FD int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 || how(fd) == 0 || errno == EINVAL;
}

static int sync_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status;
    (void)kind;
    (void)place;
    return !sync_with(fsync, path);
}

/* The sandbox's folder and the draft are on the host's disk, which may have much else to write. */
static bool sync_all(error *err)
{
    enum { OPEN_FOLDERS = 8 };
    return (sync_with(syncfs, GVISOR_GUEST GUEST_SANDBOX) &&
            sync_with(syncfs, GVISOR_GUEST GUEST_SANDBOX GUEST_CHECKPOINTS) &&
            nftw(GVISOR_GUEST GUEST_FOLDER, sync_entry, OPEN_FOLDERS, FTW_PHYS) == 0 &&
            nftw(DRAFT, sync_entry, OPEN_FOLDERS, FTW_PHYS) == 0) ||
           error_errno(err, errno, "sync the sandbox's files");
}

bool saved_memory_write(const machine *m, const json_t *start, error *err)
{
    return saved_memory_discard(err) && file_make_dirs(AT_FDCWD, DRAFT, 0755, err) &&
           machine_checkpoint(m, DRAFT, err) && write_manifest(start, err) && sync_all(err) &&
           ((rename(DRAFT, GVISOR_STORE MEMORY) == 0 && sync_with(fsync, GVISOR_STORE)) ||
            error_errno(err, errno, "keep the saved memory"));
}

bool saved_memory_discard(error *err)
{
    if (!file_remove_tree(AT_FDCWD, DRAFT, err))
        return false;
    if (rename(GVISOR_STORE MEMORY, DRAFT) < 0 && errno == ENOENT)
        return true;
    if (saved_memory_exists(GVISOR_STORE) || !sync_with(fsync, GVISOR_STORE))
        return error_errno(err, errno, "discard the saved memory");
    return file_remove_tree(AT_FDCWD, DRAFT, err);
}
