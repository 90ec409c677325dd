/* Under a bridge without root, an overlay refuses with EXDEV to rename a folder of a lower layer.
 * In a fork that is every folder that its parent made. These stand in for the C library's ways to
 * rename, and then make the folder again of hard links, which the overlay does allow. */
#include "base/dir.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <linux/magic.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#define EXPORTED __attribute__((visibility("default")))

enum { OPEN_FOLDER = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC, NO_REPLACE = 1 };

/* Declared here, to be exported. */
EXPORTED int renameat2(int from_dir, const char *from, int to_dir, const char *to, unsigned flags);
EXPORTED int renameat(int from_dir, const char *from, int to_dir, const char *to);
EXPORTED int rename(const char *from, const char *to);

static bool copy_attributes(int from, int to)
{
    AUTO_FREE char *names = malloc(XATTR_LIST_MAX + XATTR_SIZE_MAX);
    struct stat status;
    if (!names || syscall(SYS_fstat, from, &status) < 0)
        return false;
    char *value = names + XATTR_LIST_MAX;
    ssize_t names_len = flistxattr(from, names, XATTR_LIST_MAX);
    for (ssize_t at = 0; at < names_len; at += (ssize_t)strlen(names + at) + 1) {
        ssize_t len = fgetxattr(from, names + at, value, XATTR_SIZE_MAX);
        if (len >= 0)
            fsetxattr(to, names + at, value, (size_t)len, 0);
    }
    return fchown(to, status.st_uid, status.st_gid) == 0 &&
           fchmod(to, status.st_mode & ALLPERMS) == 0 &&
           futimens(to, (struct timespec[]){status.st_atim, status.st_mtim}) == 0;
}

/* `to` is an empty folder. A folder cannot be linked, which is how it is known for one. */
static bool link_tree(int from_dir, const char *from, int to_dir, const char *to)
{
    AUTO_DIR DIR *source = dir_adopt(openat(from_dir, from, OPEN_FOLDER));
    AUTO_FD int copy = openat(to_dir, to, OPEN_FOLDER);
    if (!source || copy < 0)
        return false;
    for (const char *name; (name = dir_next(source));) {
        if (linkat(dirfd(source), name, copy, name, 0) < 0 &&
            !(errno == EPERM && mkdirat(copy, name, 0700) == 0 &&
              link_tree(dirfd(source), name, copy, name)))
            return false;
    }
    return errno == 0 && copy_attributes(dirfd(source), copy);
}

static bool remove_tree(int dir, const char *path)
{
    AUTO_DIR DIR *entries = dir_adopt(openat(dir, path, OPEN_FOLDER));
    if (!entries)
        return false;
    fchmod(dirfd(entries), 0700);
    for (const char *name; (name = dir_next(entries));) {
        if (unlinkat(dirfd(entries), name, 0) < 0 && !remove_tree(dirfd(entries), name))
            return false;
    }
    return unlinkat(dir, path, AT_REMOVEDIR) == 0;
}

/* A free name in the folder that holds `path`. */
static bool name_beside(const char *path, char out[PATH_MAX])
{
    static const char prefix[] = ".renaming-";
    unsigned char random[12];
    size_t len = strlen(path);
    while (len > 0 && path[len - 1] == '/')
        len--;
    while (len > 0 && path[len - 1] != '/')
        len--;
    if (len + sizeof prefix + sizeof random > PATH_MAX ||
        syscall(SYS_getrandom, random, sizeof random, 0) < 0)
        return false;
    char *next = mempcpy(mempcpy(out, path, len), prefix, sizeof prefix - 1);
    for (size_t i = 0; i < sizeof random; i++)
        *next++ = (char)('a' + random[i] % 26);
    *next = '\0';
    return true;
}

/* Between two mounts the refusal is true, and stays. */
static bool is_within_one_overlay(int from_dir, const char *from, int to_dir, const char *to)
{
    AUTO_FD int source = openat(from_dir, from, OPEN_FOLDER);
    struct statfs system;
    struct stat ours, theirs;
    return source >= 0 && fstatfs(source, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC &&
           syscall(SYS_fstat, source, &ours) == 0 &&
           syscall(SYS_newfstatat, to_dir, to, &theirs, 0) == 0 && ours.st_dev == theirs.st_dev;
}

/* The new name appears at once and whole. The old one goes only after that. */
static int rename_by_linking(int from_dir, const char *from, int to_dir, const char *to,
                             unsigned flags)
{
    char draft[PATH_MAX];
    int failure = EXDEV;
    if (name_beside(to, draft) && mkdirat(to_dir, draft, 0700) == 0) {
        if (is_within_one_overlay(from_dir, from, to_dir, draft) &&
            link_tree(from_dir, from, to_dir, draft)) {
            if (syscall(SYS_renameat2, to_dir, draft, to_dir, to, flags) == 0)
                return remove_tree(from_dir, from) ? 0 : -1;
            failure = errno;
        }
        remove_tree(to_dir, draft);
    }
    errno = failure;
    return -1;
}

int renameat2(int from_dir, const char *from, int to_dir, const char *to, unsigned flags)
{
    int result = (int)syscall(SYS_renameat2, from_dir, from, to_dir, to, flags);
    if (result == 0 || errno != EXDEV || (flags & ~NO_REPLACE))
        return result;
    AUTO_FD int source = openat(from_dir, from, OPEN_FOLDER);
    errno = EXDEV;
    return source < 0 ? -1 : rename_by_linking(from_dir, from, to_dir, to, flags);
}

int renameat(int from_dir, const char *from, int to_dir, const char *to)
{
    return renameat2(from_dir, from, to_dir, to, 0);
}

int rename(const char *from, const char *to)
{
    return renameat2(AT_FDCWD, from, AT_FDCWD, to, 0);
}
