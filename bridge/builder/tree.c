#include "builder/tree.h"

#include "base/alloc.h"
#include "base/file.h"
#include "builder/entries.h"
#include "builder/walk.h"
#include "isolation/identity.h"

#include <libgen.h>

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
    const char *name; /* of the copy within the working folder: "." for a folder */
} copy_job;

static bool is_wanted(const tree_copy_options *options, mode_t mode, const char *relative)
{
    bool is_plain = S_ISDIR(mode) || S_ISREG(mode) || (S_ISLNK(mode) && !options->follow_links);
    return is_plain && (!options->public_only || mode & S_IROTH) &&
           !walk_is_listed(options->skip, relative);
}

static entry_verdict adjust(void *context, struct archive_entry *entry, const char *relative)
{
    const copy_job *job = context;
    const tree_copy_options *options = job->options;
    mode_t mode = archive_entry_mode(entry);
    if (!is_wanted(options, mode, relative))
        return ENTRY_SKIP;
    /* Only real folders are entered, so no link lies on the way to `to`. */
    AUTO_FREE char *to = xasprintf("%s%s", job->name, relative);
    struct stat existing;
    bool exists = lstat(to, &existing) == 0;
    if (exists && S_ISDIR(existing.st_mode) && S_ISDIR(mode))
        return ENTRY_ENTER;
    if (exists && options->keep_existing)
        return ENTRY_SKIP;

    if (S_ISREG(mode) && options->share_files) {
        archive_entry_copy_hardlink(entry, archive_entry_pathname(entry));
        archive_entry_unset_size(entry);
    }
    archive_entry_copy_pathname(entry, to);
    archive_entry_set_perm(entry, S_ISDIR(mode) ? (mode & 01777) | S_IRWXU : mode & ACCESSPERMS);
    if (!options->keep_owners) {
        archive_entry_set_uid(entry, options->owner);
        archive_entry_set_gid(entry, options->owner);
    }
    return ENTRY_COPY;
}

/* libarchive writes beneath the working folder. */
static bool copy_into(int dir_fd, const char *source, copy_job *job, error *err)
{
    AUTO_FD int before = open(".", O_PATH | O_CLOEXEC);
    if (fchdir(dir_fd) < 0)
        return error_errno(err, errno, "enter the folder for %s", source);
    struct archive *disk = archive_write_disk_new();
    /* Compiled Python is valid only beside a source with the same time. */
    archive_write_disk_set_options(disk, ARCHIVE_EXTRACT_PERM | ARCHIVE_EXTRACT_TIME |
                                             (identity_has_slots() ? ARCHIVE_EXTRACT_OWNER : 0));
    entries_source from = {source, job->options->follow_links, job->options->public_only};
    bool copied = entries_copy(&from, disk, adjust, job, err);
    archive_write_free(disk);
    return (before < 0 || fchdir(before) == 0 || error_errno(err, errno, "leave the template")) &&
           copied;
}

bool tree_copy(const char *source, int root_fd, const char *path, const tree_copy_options *options,
               error *err)
{
    struct stat info;
    AUTO_FREE char *real = realpath(source, NULL);
    if (!real || stat(real, &info) < 0)
        return error_errno(err, errno, "%s", source);
    AUTO_FREE char *name = NULL;
    AUTO_FD int dir_fd = S_ISDIR(info.st_mode)
                             ? tree_make_dir(root_fd, path, options->owner, err)
                             : make_parent(root_fd, path, options->owner, &name, err);
    return dir_fd >= 0 && copy_into(dir_fd, real, &(copy_job){options, name ?: "."}, err);
}
