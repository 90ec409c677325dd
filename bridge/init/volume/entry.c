#include "init/volume/entry.h"

#include "init/files/file_entry.h"
#include "init/files/file_path.h"

#include <limits.h>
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
                     (json_int_t)found.st_gid, "atime", file_entry_time(found.st_atim), "mtime",
                     file_entry_time(found.st_mtim), "ctime", file_entry_time(found.st_ctim),
                     "target", is_link ? file_path_to_json(target) : NULL);
}
