#include "init/files/draft.h"

#include "base/alloc.h"
#include "base/disk_usage.h"
#include "base/file.h"
#include "base/id.h"
#include "init/files/file_entry.h"
#include "init/files/file_path.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

enum { MAX_LINK_HOPS = 40, RANDOM_SUFFIX_SIZE = 17 };

/* For a longer write the page cache takes large blocks of memory, which a virtual machine has
 * mostly handed back to its host and is slow to get again. Writes that straddle a multiple of this
 * get single pages, which are slow too. */
enum { WRITE_LEN = 32 * KIB };

static const char *const prefixes[] = {
    [DRAFT_CREATES] = ".cellbridge-upload-new-",
    [DRAFT_REPLACES] = ".cellbridge-upload-over-",
};

struct draft {
    char *path;
    int folder;
    int fd;
    char *temporary_name;
    bool has_temporary_name;
    bool replaces;
    bool keeps_reserve;
    unsigned rename_flags;
    int descriptors; /* /proc/self/fd, or -1 to go by that path */
    off_t len;
    off_t flushed_len;
};

draft_kind draft_kind_of(const char *file_name)
{
    for (draft_kind kind = DRAFT_CREATES; kind <= DRAFT_REPLACES; kind++) {
        if (span_starts_with(span_of(file_name), prefixes[kind]))
            return kind;
    }
    return DRAFT_NONE;
}

/* Unlike realpath, this also follows a link whose target is yet to be made. */
static char *follow_links(const char *path)
{
    char *current = xstrdup(path);
    char target[PATH_MAX];
    ssize_t len;
    for (int hops = 0;
         hops < MAX_LINK_HOPS && (len = readlink(current, target, sizeof target - 1)) > 0; hops++) {
        target[len] = '\0';
        AUTO_FREE char *parent = file_path_parent(current);
        free(current);
        current = file_path_join(target[0] == '/' ? "" : parent, target);
    }
    return current;
}

/* A file with no name vanishes even if the sandbox dies. Overlays have those from Linux 6.10. */
static bool create(draft *d, draft_kind kind, error *err)
{
    char random[RANDOM_SUFFIX_SIZE];
    d->temporary_name = xasprintf("%s%s", prefixes[kind], id_random_hex(random, sizeof random));
    d->fd = openat(d->folder, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, 0644);
    if (d->fd < 0 && errno == EOPNOTSUPP) {
        d->fd = openat(d->folder, d->temporary_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
        d->has_temporary_name = d->fd >= 0;
    }
    return d->fd >= 0 || error_errno(err, errno, "create %s", d->path);
}

static bool prepare(draft *d, const account *owner, json_t *metadata, error *err)
{
    struct stat old;
    bool replaces = stat(d->path, &old) == 0;
    d->replaces = replaces;
    if (!replaces && errno != ENOENT)
        return error_errno(err, errno, "write %s", d->path);
    if (replaces && !S_ISREG(old.st_mode))
        return error_set(err, ERR_INVALID, "%s is %s", d->path,
                         S_ISDIR(old.st_mode) ? "a directory" : "not a regular file");
    AUTO_FREE char *parent = file_path_parent(d->path);
    return file_path_make_folders(parent, owner, err) &&
           (d->folder = file_open_dir(AT_FDCWD, parent, err)) >= 0 &&
           create(d, replaces ? DRAFT_REPLACES : DRAFT_CREATES, err) &&
           file_entry_set_metadata(d->fd, metadata, err) &&
           (!replaces || fchmod(d->fd, old.st_mode & ACCESSPERMS) == 0 ||
            error_errno(err, errno, "keep the mode of %s", d->path)) &&
           account_own(owner, d->fd, err);
}

draft *draft_open(const char *path, const account *owner, json_t *metadata, error *err)
{
    draft *d = xalloc(sizeof *d);
    *d = (draft){.path = follow_links(path), .folder = -1, .fd = -1, .descriptors = -1};
    if (prepare(d, owner, metadata, err))
        return d;
    draft_free(d);
    return NULL;
}

void draft_free(draft *d)
{
    if (!d)
        return;
    if (d->has_temporary_name)
        unlinkat(d->folder, d->temporary_name, 0);
    fd_close(&d->fd);
    fd_close(&d->folder);
    free(d->temporary_name);
    free(d->path);
    free(d);
}

bool draft_set_mode(draft *d, mode_t mode, error *err)
{
    return fchmod(d->fd, mode) == 0 || error_errno(err, errno, "set the mode of %s", d->path);
}

void draft_forbid_replacing(draft *d)
{
    d->rename_flags = RENAME_NOREPLACE;
}

void draft_use_descriptors(draft *d, int folder)
{
    d->descriptors = folder;
}

void draft_keep_reserve(draft *d)
{
    d->keeps_reserve = true;
}

bool draft_make_executable(draft *d, error *err)
{
    struct stat status;
    const mode_t readers = S_IRUSR | S_IRGRP | S_IROTH;
    return (fstat(d->fd, &status) == 0 &&
            fchmod(d->fd, status.st_mode | (status.st_mode & readers) >> 2) == 0) ||
           error_errno(err, errno, "make %s executable", d->path);
}

bool draft_limit_mode(draft *d, mode_t mode, error *err)
{
    struct stat status;
    return (fstat(d->fd, &status) == 0 &&
            fchmod(d->fd, mode & (d->replaces ? status.st_mode : ACCESSPERMS)) == 0) ||
           error_errno(err, errno, "set the mode of %s", d->path);
}

bool draft_write(draft *d, span bytes, error *err)
{
    while (bytes.len > 0) {
        span piece = span_head(bytes, WRITE_LEN - (size_t)d->len % WRITE_LEN);
        if (!file_write_all(d->fd, piece, err))
            return error_wrap(err, "%s", d->path);
        d->len += (off_t)piece.len;
        bytes = span_after(bytes, piece.len);
    }
    if (!file_write_behind(d->fd, d->len, &d->flushed_len) || !d->keeps_reserve)
        return true;
    disk_space disk;
    return disk_space_of(d->fd, &disk, err) &&
           (disk.free_bytes >= disk.reserve_bytes || error_errno(err, ENOSPC, "write %s", d->path));
}

/* linkat cannot replace a file, so even a nameless draft arrives by a rename. */
static bool put_in_place(draft *d)
{
    AUTO_FREE char *by_descriptor =
        xasprintf("%s%d", d->descriptors < 0 ? "/proc/self/fd/" : "", d->fd);
    if (!d->has_temporary_name &&
        linkat(d->descriptors, by_descriptor, d->folder, d->temporary_name, AT_SYMLINK_FOLLOW) < 0)
        return false;
    d->has_temporary_name = renameat2(d->folder, d->temporary_name, d->folder,
                                      file_path_name(d->path), d->rename_flags) < 0;
    return !d->has_temporary_name;
}

/* Neighbours in a form mostly share a folder, and each sync is a wait for the disk. */
static bool is_in_same_folder(const draft *a, const draft *b)
{
    AUTO_FREE char *first = file_path_parent(a->path);
    AUTO_FREE char *second = file_path_parent(b->path);
    return strcmp(first, second) == 0;
}

bool draft_commit(draft *const *drafts, size_t count, error *err)
{
    /* As file_write_behind does, so that the disk has them all before the first wait. */
    for (size_t i = 0; i < count; i++)
        posix_fadvise(drafts[i]->fd, drafts[i]->flushed_len, 0, POSIX_FADV_DONTNEED);
    for (size_t i = 0; i < count; i++) {
        if (fsync(drafts[i]->fd) < 0)
            return error_errno(err, errno, "sync %s", drafts[i]->path);
    }
    for (size_t i = 0; i < count; i++) {
        if (!put_in_place(drafts[i]))
            return error_errno(err, errno, "save %s", drafts[i]->path);
    }
    for (size_t i = 0; i < count; i++) {
        bool is_synced = i > 0 && is_in_same_folder(drafts[i - 1], drafts[i]);
        if (!is_synced && fsync(drafts[i]->folder) < 0)
            return error_errno(err, errno, "sync the folder of %s", drafts[i]->path);
    }
    return true;
}
