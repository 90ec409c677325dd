#include "init/volume/entry.h"

#include "base/clock.h"
#include "init/files/file_path.h"

#include <limits.h>
#include <sys/param.h>
#include <sys/stat.h>

static const char *type_name(mode_t mode)
{
    switch (mode & S_IFMT) {
    case S_IFREG:
        return "file";
    case S_IFDIR:
        return "directory";
    case S_IFLNK:
        return "symlink";
    default:
        return "unknown";
    }
}

/* A sandbox can set any time, and the SDKs parse years up to 9999. */
static json_t *time_text(struct timespec time)
{
    int64_t second = MIN(MAX(time.tv_sec, 0), 253402300799);
    char text[CLOCK_TEXT_SIZE];
    return json_string(clock_format_us(second * 1000 * 1000 + time.tv_nsec / 1000, text));
}

json_t *entry_describe(const char *path, error *err)
{
    struct stat found;
    if (lstat(path, &found) < 0) {
        error_errno(err, errno == ENOTDIR ? ENOENT : errno, "%s", path);
        return NULL;
    }
    char target[PATH_MAX] = "";
    bool is_link = S_ISLNK(found.st_mode) && readlink(path, target, sizeof target - 1) > 0;
    return json_pack("{so so ss sI si sI sI so so so so*}", "name",
                     file_path_to_json(file_path_name(path)), "path", file_path_to_json(path),
                     "type", type_name(found.st_mode), "size", (json_int_t)found.st_size, "mode",
                     found.st_mode & ALLPERMS, "uid", (json_int_t)found.st_uid, "gid",
                     (json_int_t)found.st_gid, "atime", time_text(found.st_atim), "mtime",
                     time_text(found.st_mtim), "ctime", time_text(found.st_ctim), "target",
                     is_link ? file_path_to_json(target) : NULL);
}
