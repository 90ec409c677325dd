#include "base/file.h"

#include "base/alloc.h"
#include "base/dir.h"

#include <libgen.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>

bool file_write_all(int fd, span bytes, error *err)
{
    while (bytes.len > 0) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, bytes.data, bytes.len));
        if (written < 0)
            return error_errno(err, errno, "write");
        bytes = span_after(bytes, (size_t)written);
    }
    return true;
}

/* An overlay ignores sync_file_range. This advice it passes on, and pages on their way to the disk
 * stay in the cache in spite of it. */
bool file_write_behind(int fd, off_t len, off_t *begun_len)
{
    if (len - *begun_len < (off_t)(8 * MIB))
        return false;
    posix_fadvise(fd, TAKE_VALUE(*begun_len, len), 0, POSIX_FADV_DONTNEED);
    return true;
}

bool file_copy_content(int from_fd, int to_fd)
{
    ssize_t copied;
    while ((copied = sendfile(to_fd, from_fd, NULL, GIB)) > 0)
        continue;
    return copied == 0;
}

bool file_read_all(int fd, size_t max_len, buffer *out, error *err)
{
    for (size_t total = 0; total <= max_len;) {
        size_t room = 4 * KIB + total;
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, buffer_reserve(out, room), room));
        if (got <= 0)
            return got == 0 || error_errno(err, errno, "read");
        out->len += (size_t)got;
        total += (size_t)got;
    }
    return error_set(err, ERR_TOO_LARGE, "larger than the limit of %zu bytes", max_len);
}

bool file_read(int dir_fd, const char *path, size_t max_len, buffer *out, error *err)
{
    AUTO_FD int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, errno, "open %s", path);
    return file_read_all(fd, max_len, out, err) || error_wrap(err, "%s", path);
}

static int write_new(int dir_fd, const char *path, span bytes, int flags, mode_t mode, error *err)
{
    AUTO_FD int fd = openat(dir_fd, path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | flags, mode);
    if (fd < 0)
        error_errno(err, errno, "create %s", path);
    else if (!file_write_all(fd, bytes, err))
        error_wrap(err, "%s", path);
    else
        return TAKE_FD(fd);
    return -1;
}

bool file_write(int dir_fd, const char *path, span bytes, mode_t mode, error *err)
{
    AUTO_FD int fd = write_new(dir_fd, path, bytes, 0, mode, err);
    return fd >= 0;
}

bool file_replace(int dir_fd, const char *path, span bytes, mode_t mode, error *err)
{
    AUTO_FREE char *draft = xasprintf("%s.new-%d", path, gettid());
    AUTO_FD int fd = write_new(dir_fd, draft, bytes, O_NOFOLLOW, mode, err);
    if (fd < 0 || fsync(fd) < 0 || renameat(dir_fd, draft, dir_fd, path) < 0) {
        if (fd >= 0)
            error_errno(err, errno, "save %s", path);
        unlinkat(dir_fd, draft, 0);
        return false;
    }
    AUTO_FD int parent = file_open_dir(dir_fd, dirname(draft), err);
    return parent >= 0 && (fsync(parent) == 0 || error_errno(err, errno, "sync %s", path));
}

bool file_make_dirs(int dir_fd, const char *path, mode_t mode, error *err)
{
    int made = mkdirat(dir_fd, path, mode);
    if (made < 0 && errno == ENOENT && strchr(path, '/')) {
        if (!file_make_parents(dir_fd, path, mode, err))
            return false;
        made = mkdirat(dir_fd, path, mode);
    }
    return made == 0 || errno == EEXIST || error_errno(err, errno, "make folder %s", path);
}

bool file_make_parents(int dir_fd, const char *path, mode_t mode, error *err)
{
    AUTO_FREE char *copy = xstrdup(path);
    const char *parent = dirname(copy);
    return strcmp(parent, ".") == 0 || file_make_dirs(dir_fd, parent, mode, err);
}

bool file_exists(int dir_fd, const char *path)
{
    return faccessat(dir_fd, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

int file_open_dir(int dir_fd, const char *path, error *err)
{
    int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        error_errno(err, errno, "open folder %s", path);
    return fd;
}

int file_open_resolving(int dir_fd, const char *path, int flags, uint64_t resolve)
{
    struct open_how how = {.flags = (unsigned)flags | O_CLOEXEC, .resolve = resolve};
    return (int)syscall(SYS_openat2, dir_fd, path, &how, sizeof how);
}

static DIR *open_for_removal(int dir_fd, const char *name)
{
    int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    int fd = openat(dir_fd, name, flags);
    if (fd < 0 && errno == EACCES && fchmodat(dir_fd, name, 0700, AT_SYMLINK_NOFOLLOW) == 0)
        fd = openat(dir_fd, name, flags);
    if (fd < 0)
        return NULL;
    /* Entries can be removed only from a folder that its owner may write. */
    fchmod(fd, 0700);
    return dir_adopt(fd);
}

static bool remove_leaf(int dir_fd, const char *name)
{
    return unlinkat(dir_fd, name, 0) == 0 || errno == ENOENT ||
           (errno == EISDIR && unlinkat(dir_fd, name, AT_REMOVEDIR) == 0);
}

/* Removes what it can of dir, and adds the names of folders that are not empty to pending. */
static bool remove_leaves(DIR *dir, buffer *pending)
{
    for (const char *name; (name = dir_next(dir));) {
        if (remove_leaf(dirfd(dir), name))
            continue;
        if (errno != ENOTEMPTY)
            return false;
        buffer_append(pending, name, strlen(name) + 1);
    }
    return true;
}

/* A loop with one open folder, since a sandbox can nest deeper than any stack or fd limit.
 * pending is a stack of NUL-ended names; "/" lies on top of each folder that was entered. */
static bool empty_tree(DIR **dir)
{
    AUTO_BUFFER buffer pending = {0};
    buffer_append(&pending, "", 1);
    bool ok = remove_leaves(*dir, &pending);
    for (bool left = false; ok && pending.len > 1;) {
        char *name = (char *)memrchr(pending.data, '\0', pending.len - 1) + 1;
        if (left) {
            ok = remove_leaf(dirfd(*dir), name);
            pending.len = (size_t)(name - pending.data);
            left = false;
            continue;
        }
        left = strcmp(name, "/") == 0;
        DIR *next = open_for_removal(dirfd(*dir), left ? ".." : name);
        if (!next)
            return false;
        dir_close(dir);
        *dir = next;
        if (left) {
            pending.len -= sizeof "/";
        } else {
            buffer_append(&pending, "/", sizeof "/");
            ok = remove_leaves(next, &pending);
        }
    }
    return ok;
}

bool file_remove_tree(int dir_fd, const char *path, error *err)
{
    if (remove_leaf(dir_fd, path))
        return true;
    AUTO_DIR DIR *dir = errno == ENOTEMPTY ? open_for_removal(dir_fd, path) : NULL;
    return (dir && empty_tree(&dir) && remove_leaf(dir_fd, path)) ||
           error_errno(err, errno, "remove %s", path);
}

int file_open_dir_beneath(int dir_fd, const char *path, error *err)
{
    int fd = file_open_resolving(dir_fd, path, O_RDONLY | O_DIRECTORY,
                                 RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
    if (fd < 0)
        error_errno(err, errno, "open folder %s", path);
    return fd;
}
