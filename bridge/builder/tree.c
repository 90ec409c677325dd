#include "builder/tree.h"

#include "base/alloc.h"
#include "base/file.h"
#include "builder/walk.h"
#include "isolation/identity.h"

#include <libgen.h>
#include <limits.h>

static const size_t MAX_READ_LEN = 4 * MIB;

static int open_in_root(int root_fd, const char *path, int flags)
{
    int fd;
    /* EAGAIN: a rename or mount elsewhere on the host coincided with a "..". */
    do
        fd = file_open_resolving(root_fd, path, flags, RESOLVE_IN_ROOT);
    while (fd < 0 && errno == EAGAIN);
    return fd;
}

int tree_open(int root_fd, const char *path, int flags, error *err)
{
    int fd = open_in_root(root_fd, path, flags);
    if (fd < 0)
        error_errno(err, errno, "open %s in the template", path);
    return fd;
}

bool tree_has(int root_fd, const char *path)
{
    AUTO_FD int fd = open_in_root(root_fd, path, O_PATH | O_NOFOLLOW);
    return fd >= 0;
}

bool tree_read(int root_fd, const char *path, buffer *out, error *err)
{
    AUTO_FD int fd = tree_open(root_fd, path, O_RDONLY | O_NONBLOCK, err);
    return fd >= 0 && (file_read_all(fd, MAX_READ_LEN, out, err) || error_wrap(err, "%s", path));
}

static bool set_owner(int dir_fd, const char *name, uid_t uid, gid_t gid)
{
    return !identity_has_slots() || fchownat(dir_fd, name, uid, gid, AT_SYMLINK_NOFOLLOW) == 0;
}

/* The folder that holds path, made if need be. *name gets the last part, for the caller to free. */
static int make_parent(int root_fd, const char *path, uid_t owner, char **name, error *err)
{
    AUTO_FREE char *for_name = xstrdup(path);
    AUTO_FREE char *for_parent = xstrdup(path);
    *name = xstrdup(basename(for_name));
    if (strcmp(*name, "..") != 0 && strcmp(*name, "/") != 0)
        return tree_make_dir(root_fd, dirname(for_parent), owner, err);
    error_format(err, ERR_INVALID, "%s does not name a file", path);
    return -1;
}

int tree_make_dir(int root_fd, const char *path, uid_t owner, error *err)
{
    int flags = O_RDONLY | O_DIRECTORY;
    int fd = tree_open(root_fd, path, flags, NULL);
    if (fd >= 0)
        return fd;
    AUTO_FREE char *name = NULL;
    AUTO_FD int parent = make_parent(root_fd, path, owner, &name, err);
    if (parent < 0)
        return -1;
    if (mkdirat(parent, name, 0755) < 0 || !set_owner(parent, name, owner, owner)) {
        error_errno(err, errno, "make folder %s in the template", path);
        return -1;
    }
    return tree_open(root_fd, path, flags, err);
}

bool tree_write(int root_fd, const char *path, span bytes, error *err)
{
    AUTO_FREE char *name = NULL;
    AUTO_FD int parent = make_parent(root_fd, path, TREE_ROOT, &name, err);
    return parent >= 0 && file_remove_tree(parent, name, err) &&
           file_write(parent, name, bytes, 0644, err);
}

bool tree_link(int root_fd, const char *path, const char *target, error *err)
{
    AUTO_FREE char *name = NULL;
    AUTO_FD int parent = make_parent(root_fd, path, TREE_ROOT, &name, err);
    return parent >= 0 && file_remove_tree(parent, name, err) &&
           (symlinkat(target, parent, name) == 0 || error_errno(err, errno, "link %s", path));
}

bool tree_remove(int root_fd, const char *path, error *err)
{
    if (!tree_has(root_fd, path))
        return true;
    AUTO_FREE char *name = NULL;
    AUTO_FD int parent = make_parent(root_fd, path, TREE_ROOT, &name, err);
    return parent >= 0 && file_remove_tree(parent, name, err);
}

typedef struct {
    const tree_copy_options *options;
    int dir_fd;
    const char *name; /* of the copy within dir_fd: "." for a folder */
} copy_job;

static bool copy_file(const walk_entry *from, int dir_fd, const char *to)
{
    AUTO_FD int in = open(from->path, O_RDONLY | O_CLOEXEC);
    AUTO_FD int out = openat(dir_fd, to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (in < 0 || out < 0 || !file_copy_content(in, out))
        return false;
    /* Compiled Python is valid only beside a source with the same time. */
    const struct timespec times[] = {from->info->st_atim, from->info->st_mtim};
    return fchmod(out, from->info->st_mode & ACCESSPERMS) == 0 && futimens(out, times) == 0;
}

static bool copy_link(const walk_entry *from, int dir_fd, const char *to)
{
    char target[PATH_MAX] = {0};
    return readlink(from->path, target, sizeof target - 1) >= 0 &&
           symlinkat(target, dir_fd, to) == 0;
}

static bool create_copy(const copy_job *job, const walk_entry *from, const char *to)
{
    const tree_copy_options *options = job->options;
    mode_t mode = from->info->st_mode;
    if (S_ISREG(mode) && options->share_files)
        return linkat(AT_FDCWD, from->path, job->dir_fd, to, 0) == 0;
    bool made = S_ISREG(mode)   ? copy_file(from, job->dir_fd, to)
                : S_ISLNK(mode) ? copy_link(from, job->dir_fd, to)
                                : mkdirat(job->dir_fd, to, S_IRWXU) == 0 &&
                                      fchmodat(job->dir_fd, to, (mode & 01777) | S_IRWXU, 0) == 0;
    if (options->keep_owners)
        return made && set_owner(job->dir_fd, to, from->info->st_uid, from->info->st_gid);
    return made && set_owner(job->dir_fd, to, options->owner, options->owner);
}

static walk_verdict copy_entry(void *context, const walk_entry *from, error *err)
{
    const copy_job *job = context;
    mode_t mode = from->info->st_mode;
    bool is_special = !S_ISDIR(mode) && !S_ISREG(mode) && !S_ISLNK(mode);
    if (is_special || (job->options->public_only && !(mode & S_IROTH)))
        return WALK_SKIP;

    /* Only real folders are entered, so no link lies on the way to `to`. */
    AUTO_FREE char *to = xasprintf("%s%s", job->name, from->relative);
    struct stat existing;
    bool exists = fstatat(job->dir_fd, to, &existing, AT_SYMLINK_NOFOLLOW) == 0;
    if (exists && S_ISDIR(existing.st_mode) && S_ISDIR(mode))
        return WALK_CONTINUE;
    if (exists && job->options->keep_existing)
        return WALK_SKIP;
    if ((exists && unlinkat(job->dir_fd, to, 0) < 0) || !create_copy(job, from, to)) {
        error_errno(err, errno, "copy %s", from->path);
        return WALK_FAILED;
    }
    return WALK_CONTINUE;
}

bool tree_copy(const char *source, int root_fd, const char *path, const tree_copy_options *options,
               error *err)
{
    struct stat info;
    if (stat(source, &info) < 0)
        return error_errno(err, errno, "%s", source);
    AUTO_FREE char *name = NULL;
    AUTO_FD int dir_fd = S_ISDIR(info.st_mode)
                             ? tree_make_dir(root_fd, path, options->owner, err)
                             : make_parent(root_fd, path, options->owner, &name, err);
    copy_job job = {.options = options, .dir_fd = dir_fd, .name = name ? name : "."};
    walk_options how = {.follow_links = options->follow_links,
                        .skip_unreadable = options->public_only,
                        .skip = options->skip};
    return dir_fd >= 0 && walk_tree(source, &how, copy_entry, &job, err);
}
