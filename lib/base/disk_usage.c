/* A loop with one open folder, since a sandbox can nest deeper than any stack or descriptor limit.
 * It climbs back through "..", and gives up if a folder was moved while it was inside. */
#include "base/disk_usage.h"

#include "base/buffer.h"
#include "base/dir.h"
#include "base/file.h"

#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

enum { BLOCK_BYTES = 512, MAX_RESERVE_BYTES = 256 * 1024 * 1024, RESERVE_SHARE = 20 };

/* A folder that the walk is inside. */
typedef struct {
    ino_t inode;
    size_t names_start; /* where its subfolders begin in walk.names */
} level;

typedef struct {
    int fd;
    buffer levels;
    buffer names; /* a stack of folders yet to enter, each name after a NUL */
    uint64_t bytes;
} walk;

static int open_folder(int dir_fd, const char *path)
{
    return file_open_resolving(dir_fd, path, O_RDONLY | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
}

static void count_entries(walk *w, DIR *dir)
{
    for (const char *name; (name = dir_next(dir));) {
        struct stat status;
        if (fstatat(w->fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        uint64_t shares = S_ISDIR(status.st_mode) || status.st_nlink == 0 ? 1 : status.st_nlink;
        w->bytes += MAX((uint64_t)status.st_blocks * BLOCK_BYTES, DISK_BYTES_PER_INODE) / shares;
        if (S_ISDIR(status.st_mode)) {
            buffer_append(&w->names, "", 1);
            buffer_add_text(&w->names, name);
        }
    }
}

static void enter(walk *w, int dir_fd, const char *path, size_t names_start)
{
    AUTO_FD int fd = open_folder(dir_fd, path);
    w->names.len = names_start;
    struct stat status;
    /* Going through "." proves that the folder may be searched, and so left again. */
    AUTO_DIR DIR *dir = fd < 0 || fstat(fd, &status) < 0 ? NULL : dir_adopt(open_folder(fd, "."));
    if (!dir)
        return;
    fd_close(&w->fd);
    w->fd = TAKE_FD(fd);
    buffer_append(&w->levels, &(level){status.st_ino, names_start}, sizeof(level));
    count_entries(w, dir);
}

static const level *innermost(const walk *w)
{
    return (const level *)(w->levels.data + w->levels.len) - 1;
}

static void leave(walk *w)
{
    w->levels.len -= sizeof(level);
    if (w->levels.len == 0)
        return;
    int parent = open_folder(w->fd, "..");
    fd_close(&w->fd);
    w->fd = parent;
    struct stat status;
    if (parent < 0 || fstat(parent, &status) < 0 || status.st_ino != innermost(w)->inode)
        w->levels.len = 0;
}

uint64_t disk_usage_of(int dir_fd, const char *path)
{
    walk w = {.fd = -1};
    enter(&w, dir_fd, path, 0);
    struct stat top;
    if (w.fd >= 0 && fstat(w.fd, &top) == 0)
        w.bytes += (uint64_t)top.st_blocks * BLOCK_BYTES;
    while (w.levels.len > 0) {
        if (w.names.len == innermost(&w)->names_start) {
            leave(&w);
            continue;
        }
        const char *names = buffer_string(&w.names);
        const char *separator = memrchr(names, '\0', w.names.len);
        enter(&w, w.fd, separator + 1, (size_t)(separator - names));
    }
    fd_close(&w.fd);
    buffer_release(&w.levels);
    buffer_release(&w.names);
    return w.bytes;
}

bool disk_space_of(int fd, disk_space *space, error *err)
{
    struct statvfs disk;
    if (fstatvfs(fd, &disk) < 0)
        return error_errno(err, errno, "measure the disk");
    space->free_bytes = disk.f_bavail * disk.f_frsize;
    space->reserve_bytes = MIN(disk.f_blocks * disk.f_frsize / RESERVE_SHARE, MAX_RESERVE_BYTES);
    /* Btrfs has no fixed number, and reports none. */
    space->free_inodes = disk.f_files > 0 ? MIN(disk.f_favail, UINT32_MAX) : UINT32_MAX;
    space->reserve_inodes =
        MIN(disk.f_files / RESERVE_SHARE, MAX_RESERVE_BYTES / DISK_BYTES_PER_INODE);
    return true;
}

bool disk_check_room(int fd, uint64_t bytes, error *err)
{
    disk_space space;
    if (!disk_space_of(fd, &space, err))
        return false;
    return space.free_bytes >= bytes + space.reserve_bytes ||
           error_set(err, ERR_NO_SPACE,
                     "no space is left on the host's disk; `cellbridge disk` shows what holds it");
}
