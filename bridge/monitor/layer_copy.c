#include "monitor/layer_copy.h"

#include "base/alloc.h"
#include "base/dir.h"
#include "base/disk_usage.h"
#include "base/file.h"

#include <endian.h>
#include <linux/capability.h>
#include <linux/limits.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/xattr.h>

/* Holds a name, its source's inode number, for each copied file that has several. */
#define LINKS_FOLDER ".links"

typedef struct {
    layer_copy_shift shift;
    int links_dir;
    int depth;
    char attribute_names[XATTR_LIST_MAX];
    char attribute_value[XATTR_SIZE_MAX];
} copier;

typedef struct {
    int from_dir;
    int to_dir;
    const char *name;
    struct stat status;
} entry;

static bool copy_entry(copier *c, entry *e, error *err);

static uint32_t shifted(const copier *c, uint32_t id)
{
    uint32_t offset = id - c->shift.from;
    return offset < c->shift.count ? c->shift.to + offset : id;
}

static void shift_stored_id(const copier *c, char *little_endian)
{
    uint32_t id;
    memcpy(&id, little_endian, sizeof id);
    id = htole32(shifted(c, le32toh(id)));
    memcpy(little_endian, &id, sizeof id);
}

/* Access lists and file capabilities hold ids too. Entries without one hold -1, which stays. */
static void shift_attribute(copier *c, const char *name, size_t len)
{
    typedef struct posix_acl_xattr_entry acl_entry;
    if (span_starts_with(span_of(name), "system.posix_acl_")) {
        for (size_t at = sizeof(struct posix_acl_xattr_header); at + sizeof(acl_entry) <= len;
             at += sizeof(acl_entry))
            shift_stored_id(c, c->attribute_value + at + offsetof(acl_entry, e_id));
    } else if (strcmp(name, "security.capability") == 0 && len == XATTR_CAPS_SZ_3) {
        shift_stored_id(c, c->attribute_value + offsetof(struct vfs_ns_cap_data, rootid));
    }
}

static bool copy_attributes(copier *c, int from, int to)
{
    ssize_t names_len = flistxattr(from, c->attribute_names, sizeof c->attribute_names);
    if (names_len < 0)
        return errno == ENOTSUP;
    for (const char *name = c->attribute_names; name < c->attribute_names + names_len;
         name += strlen(name) + 1) {
        /* A security module's labels are the host's to give. */
        if (span_starts_with(span_of(name), "security.") &&
            strcmp(name, "security.capability") != 0)
            continue;
        ssize_t len = fgetxattr(from, name, c->attribute_value, sizeof c->attribute_value);
        if (len < 0)
            return false;
        shift_attribute(c, name, (size_t)len);
        if (fsetxattr(to, name, c->attribute_value, (size_t)len, 0) < 0)
            return false;
    }
    return true;
}

/* In this order, because a change of owner clears set-id bits and capabilities. */
static bool copy_metadata(copier *c, const entry *e, int from, int to, error *err)
{
    const struct stat *status = &e->status;
    return (fchown(to, shifted(c, status->st_uid), shifted(c, status->st_gid)) == 0 &&
            copy_attributes(c, from, to) && fchmod(to, status->st_mode & ALLPERMS) == 0 &&
            futimens(to, (struct timespec[]){status->st_atim, status->st_mtim}) == 0) ||
           error_errno(err, errno, "copy the attributes of %s", e->name);
}

static bool copy_data(int from, int to, off_t size)
{
    for (off_t at = 0; at < size;) {
        at = lseek(from, at, SEEK_DATA);
        if (at < 0 && errno == ENXIO)
            break;
        off_t end = at < 0 ? -1 : lseek(from, at, SEEK_HOLE);
        if (end < 0 || lseek(to, at, SEEK_SET) < 0)
            return false;
        while (at < end) {
            ssize_t copied = sendfile(to, from, &at, (size_t)(end - at));
            if (copied < 0)
                return false;
            if (copied == 0)
                at = end;
        }
    }
    return ftruncate(to, size) == 0;
}

static bool copy_file(copier *c, const entry *e, error *err)
{
    if (!disk_check_room(e->to_dir, (uint64_t)e->status.st_blocks * S_BLKSIZE, err))
        return false;
    AUTO_FD int from = openat(e->from_dir, e->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    AUTO_FD int to =
        from < 0 ? -1 : openat(e->to_dir, e->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (to < 0 || !copy_data(from, to, e->status.st_size))
        return error_errno(err, errno, "copy %s", e->name);
    return copy_metadata(c, e, from, to, err);
}

static bool copy_children(copier *c, DIR *from, int to, error *err)
{
    for (const char *name; (name = dir_next(from));) {
        entry e = {.from_dir = dirfd(from), .to_dir = to, .name = name};
        if (!copy_entry(c, &e, err))
            return false;
    }
    return errno == 0 || error_errno(err, errno, "read a folder");
}

static bool copy_folder(copier *c, const entry *e, error *err)
{
    if (c->depth >= LAYER_COPY_MAX_DEPTH)
        return error_set(err, ERR_INVALID, "folders are nested over %d deep, at %s",
                         LAYER_COPY_MAX_DEPTH, e->name);
    int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    AUTO_FD int to = mkdirat(e->to_dir, e->name, 0700) < 0 ? -1 : openat(e->to_dir, e->name, flags);
    AUTO_DIR DIR *children = to < 0 ? NULL : dir_adopt(openat(e->from_dir, e->name, flags));
    if (!children)
        return error_errno(err, errno, "copy folder %s", e->name);
    c->depth++;
    bool ok = copy_children(c, children, to, err) && copy_metadata(c, e, dirfd(children), to, err);
    c->depth--;
    return ok;
}

static bool make_link_or_node(const entry *e)
{
    const struct stat *status = &e->status;
    if (!S_ISLNK(status->st_mode))
        return mknodat(e->to_dir, e->name, status->st_mode & S_IFMT, 0) == 0;
    char target[PATH_MAX] = "";
    return readlinkat(e->from_dir, e->name, target, sizeof target - 1) >= 0 &&
           symlinkat(target, e->to_dir, e->name) == 0;
}

/* A link, a pipe, a socket, or the device 0:0 that is an overlay's whiteout. */
static bool copy_special(const copier *c, const entry *e, error *err)
{
    const struct stat *status = &e->status;
    if (S_ISBLK(status->st_mode) || (S_ISCHR(status->st_mode) && status->st_rdev != 0))
        return error_set(err, ERR_INVALID, "%s is a device", e->name);
    return (make_link_or_node(e) &&
            fchownat(e->to_dir, e->name, shifted(c, status->st_uid), shifted(c, status->st_gid),
                     AT_SYMLINK_NOFOLLOW) == 0 &&
            (S_ISLNK(status->st_mode) ||
             fchmodat(e->to_dir, e->name, status->st_mode & ALLPERMS, 0) == 0) &&
            utimensat(e->to_dir, e->name, (struct timespec[]){status->st_atim, status->st_mtim},
                      AT_SYMLINK_NOFOLLOW) == 0) ||
           error_errno(err, errno, "copy %s", e->name);
}

static bool copy_leaf(copier *c, const entry *e, error *err)
{
    return S_ISREG(e->status.st_mode) ? copy_file(c, e, err) : copy_special(c, e, err);
}

static bool copy_hard_link(copier *c, const entry *e, error *err)
{
    char key[32];
    snprintf(key, sizeof key, "%ju", (uintmax_t)e->status.st_ino);
    if (linkat(c->links_dir, key, e->to_dir, e->name, 0) == 0)
        return true;
    if (errno != ENOENT)
        return error_errno(err, errno, "link %s", e->name);
    return copy_leaf(c, e, err) && (linkat(e->to_dir, e->name, c->links_dir, key, 0) == 0 ||
                                    error_errno(err, errno, "link %s", e->name));
}

static bool copy_entry(copier *c, entry *e, error *err)
{
    if (fstatat(e->from_dir, e->name, &e->status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT || error_errno(err, errno, "read %s", e->name);
    if (S_ISDIR(e->status.st_mode))
        return copy_folder(c, e, err);
    /* An overlay links its whiteouts together, up to the limit of the file system. */
    bool shared = e->status.st_nlink > 1 && !S_ISCHR(e->status.st_mode);
    return shared ? copy_hard_link(c, e, err) : copy_leaf(c, e, err);
}

bool layer_copy(int from_dir, int to_dir, const char *name, layer_copy_shift shift, error *err)
{
    if (!file_make_dirs(to_dir, LINKS_FOLDER, 0700, err))
        return false;
    AUTO_FD int links_dir = file_open_dir(to_dir, LINKS_FOLDER, err);
    AUTO_FREE copier *c = xalloc(sizeof *c);
    c->shift = shift;
    c->links_dir = links_dir;
    entry root = {.from_dir = from_dir, .to_dir = to_dir, .name = name};
    return links_dir >= 0 && copy_entry(c, &root, err) &&
           file_remove_tree(to_dir, LINKS_FOLDER, err);
}
