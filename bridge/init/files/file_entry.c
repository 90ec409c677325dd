#include "init/files/file_entry.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "init/files/file_path.h"

#include <limits.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#define METADATA_PREFIX "user.e2b."

/* The last second that a protobuf timestamp can hold. */
static const int64_t latest_second = 253402300799;

bool file_entry_set_metadata(int fd, json_t *metadata, error *err)
{
    const char *key;
    json_t *value;
    json_object_foreach (metadata, key, value) {
        AUTO_FREE char *name = xasprintf(METADATA_PREFIX "%s", key);
        if (fsetxattr(fd, name, json_string_value(value), json_string_length(value), 0) == 0)
            continue;
        if (errno == ERANGE || errno == E2BIG || errno == ENOSPC)
            return error_set(err, ERR_INVALID, "the metadata is too large to store, at '%s'", key);
        return error_errno(err, errno, "store the metadata '%s'", key);
    }
    return true;
}

/* NULL if there is none. */
static json_t *read_metadata(const char *path)
{
    if (listxattr(path, NULL, 0) <= 0)
        return NULL;
    char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
    ssize_t names_len = listxattr(path, names, sizeof names);
    AUTO_JSON json_t *metadata = json_object();
    for (ssize_t at = 0; at < names_len; at += (ssize_t)strlen(names + at) + 1) {
        const char *name = names + at;
        if (!span_starts_with(span_of(name), METADATA_PREFIX))
            continue;
        ssize_t len = getxattr(path, name, value, sizeof value);
        if (len >= 0)
            json_object_set_new(metadata, name + strlen(METADATA_PREFIX),
                                json_from_text((span){value, (size_t)len}));
    }
    return json_object_size(metadata) > 0 ? TAKE(metadata) : NULL;
}

/* E2B marks a link with a capital. */
static char type_letter(mode_t mode)
{
    switch (mode & S_IFMT) {
    case S_IFDIR:
        return 'd';
    case S_IFLNK:
        return 'L';
    case S_IFIFO:
        return 'p';
    case S_IFSOCK:
        return 's';
    case S_IFCHR:
        return 'c';
    case S_IFBLK:
        return 'b';
    default:
        return '-';
    }
}

static json_t *permissions_text(mode_t mode)
{
    char text[] = "-rwxrwxrwx";
    text[0] = type_letter(mode);
    for (int i = 1; text[i]; i++) {
        if (!(mode & (01000U >> i)))
            text[i] = '-';
    }
    return json_string(text);
}

json_t *file_entry_time(struct timespec time)
{
    int64_t second = MIN(MAX(time.tv_sec, 0), latest_second);
    char text[CLOCK_TEXT_SIZE];
    return json_string(clock_format_us(second * 1000 * 1000 + time.tv_nsec / 1000, text));
}

static json_t *link_text(const char *path)
{
    char target[PATH_MAX];
    ssize_t len = readlink(path, target, sizeof target - 1);
    target[len < 0 ? 0 : len] = '\0';
    return file_path_to_json(target);
}

/* Where a link leads in the end; for a broken one, what it says. */
static json_t *link_target(const char *path)
{
    char target[PATH_MAX];
    return realpath(path, target) ? file_path_to_json(target) : link_text(path);
}

static const char *type_name(mode_t mode)
{
    if (S_ISLNK(mode))
        return "FILE_TYPE_SYMLINK";
    return S_ISDIR(mode) ? "FILE_TYPE_DIRECTORY" : "FILE_TYPE_FILE";
}

json_t *file_entry_describe(const char *path, error *err)
{
    struct stat own, target;
    if (lstat(path, &own) < 0) {
        error_errno(err, errno == ENOTDIR ? ENOENT : errno, "%s", path);
        return NULL;
    }
    bool is_link = S_ISLNK(own.st_mode);
    if (!is_link || stat(path, &target) < 0)
        target = own;
    char name[ACCOUNT_NAME_SIZE];
    json_t *entry =
        json_pack("{s:o,s:o,s:s,s:i,s:o*}", "name", file_path_to_json(file_path_name(path)), "path",
                  file_path_to_json(path), "type", type_name(target.st_mode), "mode",
                  target.st_mode & ACCESSPERMS, "metadata", read_metadata(path));
    json_object_set_new(entry, "size", json_sprintf("%lld", (long long)own.st_size));
    json_object_set_new(entry, "permissions", permissions_text(own.st_mode));
    json_object_set_new(entry, "owner", json_string(account_user_name(own.st_uid, name)));
    json_object_set_new(entry, "group", json_string(account_group_name(own.st_gid, name)));
    json_object_set_new(entry, "modifiedTime", file_entry_time(own.st_mtim));
    if (is_link) {
        json_object_set_new(entry, "isSymlink", json_true());
        json_object_set_new(entry, "symlinkTarget", link_target(path));
        json_object_set_new(entry, "symlinkText", link_text(path));
    }
    return entry;
}
