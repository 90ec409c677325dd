/* Access lists and file capabilities travel as the extended attributes that they are. Linux
 * translates the ids in them for the caller's user namespace. */
#include "archive/entry.h"

#include "base/span.h"
#include "protocol/archive.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/xattr.h>

/* A security module's labels are the host's to give. */
static bool is_carried(const char *attribute)
{
    return !span_starts_with(span_of(attribute), "security.") ||
           strcmp(attribute, "security.capability") == 0;
}

static bool for_each_attribute(int fd, bool (*visit)(int fd, const char *name, archive_entry *e),
                               archive_entry *e)
{
    char names[XATTR_LIST_MAX];
    ssize_t len = flistxattr(fd, names, sizeof names);
    if (len < 0)
        return errno == ENOTSUP;
    for (const char *name = names; name < names + len; name += strlen(name) + 1) {
        if (is_carried(name) && !visit(fd, name, e))
            return false;
    }
    return true;
}

static bool read_attribute(int fd, const char *name, archive_entry *e)
{
    char value[XATTR_SIZE_MAX];
    ssize_t len = fgetxattr(fd, name, value, sizeof value);
    if (len >= 0)
        archive_entry_xattr_add_entry(e, name, value, (size_t)len);
    return len >= 0;
}

static bool remove_attribute(int fd, const char *name, archive_entry *unused)
{
    (void)unused;
    return fremovexattr(fd, name) == 0;
}

bool entry_strip_attributes(int fd)
{
    return for_each_attribute(fd, remove_attribute, NULL);
}

static void make_device(archive_entry *e, dev_t minor)
{
    archive_entry_set_filetype(e, AE_IFCHR);
    archive_entry_set_rdevmajor(e, 0);
    archive_entry_set_rdevminor(e, minor);
}

archive_entry *entry_new_deletion(void)
{
    archive_entry *e = archive_entry_new();
    make_device(e, ARCHIVE_MINOR_DELETION);
    return e;
}

archive_entry *entry_read(int dir, const char *name, int fd, const struct stat *status)
{
    AUTO_ENTRY archive_entry *e = archive_entry_new();
    archive_entry_set_mode(e, status->st_mode);
    archive_entry_set_uid(e, status->st_uid);
    archive_entry_set_gid(e, status->st_gid);
    archive_entry_set_size(e, S_ISREG(status->st_mode) ? status->st_size : 0);
    archive_entry_set_atime(e, status->st_atim.tv_sec, status->st_atim.tv_nsec);
    archive_entry_set_mtime(e, status->st_mtim.tv_sec, status->st_mtim.tv_nsec);
    if (S_ISSOCK(status->st_mode))
        make_device(e, ARCHIVE_MINOR_SOCKET);
    if (S_ISLNK(status->st_mode)) {
        char target[PATH_MAX] = "";
        if (readlinkat(dir, name, target, sizeof target - 1) < 0)
            return NULL;
        archive_entry_copy_symlink(e, target);
    }
    return fd < 0 || for_each_attribute(fd, read_attribute, e) ? TAKE(e) : NULL;
}

static bool has_attribute(archive_entry *e, const char *wanted, span wanted_value)
{
    const char *name;
    const void *value;
    size_t len;
    for (archive_entry_xattr_reset(e); archive_entry_xattr_next(e, &name, &value, &len) == 0;) {
        if (strcmp(name, wanted) == 0)
            return span_equal((span){value, len}, wanted_value);
    }
    return false;
}

static bool attributes_equal(archive_entry *a, archive_entry *b)
{
    const char *name;
    const void *value;
    size_t len;
    bool equal = archive_entry_xattr_reset(a) == archive_entry_xattr_count(b);
    while (equal && archive_entry_xattr_next(a, &name, &value, &len) == 0)
        equal = has_attribute(b, name, (span){value, len});
    return equal;
}

bool entry_equal(archive_entry *a, archive_entry *b)
{
    return archive_entry_mode(a) == archive_entry_mode(b) &&
           archive_entry_uid(a) == archive_entry_uid(b) &&
           archive_entry_gid(a) == archive_entry_gid(b) &&
           archive_entry_size(a) == archive_entry_size(b) &&
           archive_entry_mtime(a) == archive_entry_mtime(b) &&
           archive_entry_mtime_nsec(a) == archive_entry_mtime_nsec(b) &&
           strcmp(archive_entry_symlink(a) ?: "", archive_entry_symlink(b) ?: "") == 0 &&
           attributes_equal(a, b);
}

static bool apply_attributes(archive_entry *e, int fd)
{
    const char *name;
    const void *value;
    size_t len;
    for (archive_entry_xattr_reset(e); archive_entry_xattr_next(e, &name, &value, &len) == 0;) {
        if (is_carried(name) && fsetxattr(fd, name, value, len, 0) < 0)
            return false;
    }
    return true;
}

static bool apply_owner(archive_entry *e, int dir, const char *name, int fd)
{
    la_int64_t uid = archive_entry_uid(e);
    la_int64_t gid = archive_entry_gid(e);
    errno = EINVAL;
    return uid >= 0 && uid <= UINT16_MAX && gid >= 0 && gid <= UINT16_MAX &&
           (fd >= 0 ? fchown(fd, (uid_t)uid, (gid_t)gid)
                    : fchownat(dir, name, (uid_t)uid, (gid_t)gid, AT_SYMLINK_NOFOLLOW)) == 0;
}

/* In this order, because a change of owner clears set-id bits and capabilities. */
bool entry_apply(archive_entry *e, int dir, const char *name, int fd, bool sets_owner)
{
    mode_t mode = archive_entry_perm(e) & ALLPERMS;
    struct timespec times[] = {{archive_entry_atime(e), archive_entry_atime_nsec(e)},
                               {archive_entry_mtime(e), archive_entry_mtime_nsec(e)}};
    if (sets_owner && !apply_owner(e, dir, name, fd))
        return false;
    if (fd >= 0)
        return apply_attributes(e, fd) && fchmod(fd, mode) == 0 && futimens(fd, times) == 0;
    return (archive_entry_filetype(e) == AE_IFLNK || fchmodat(dir, name, mode, 0) == 0) &&
           utimensat(dir, name, times, AT_SYMLINK_NOFOLLOW) == 0;
}
