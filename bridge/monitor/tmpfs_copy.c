#include "monitor/tmpfs_copy.h"

#include "base/dir.h"
#include "base/file.h"

#include <sys/mount.h>
#include <sys/stat.h>

static bool copy_entries(DIR *from, int to, error *err);

static bool copy_entry(int from_dir, int to_dir, const char *name, error *err)
{
    AUTO_FD int from = openat(from_dir, name, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (from < 0 || fstat(from, &status) < 0)
        return error_errno(err, errno, "open %s", name);
    bool is_folder = S_ISDIR(status.st_mode);
    if (is_folder && !file_make_dirs(to_dir, name, 0700, err))
        return false;
    AUTO_FD int to =
        openat(to_dir, name, (is_folder ? O_RDONLY : O_WRONLY | O_CREAT) | O_CLOEXEC, 0600);
    AUTO_DIR DIR *entries = is_folder ? dir_adopt(TAKE_FD(from)) : NULL;
    if (to < 0 || (is_folder ? !entries : !file_copy_content(from, to)))
        return error_errno(err, errno, "copy %s", name);
    if (is_folder && !copy_entries(entries, to, err))
        return false;
    return fchmod(to, status.st_mode & ACCESSPERMS) == 0 ||
           error_errno(err, errno, "set the mode of %s", name);
}

static bool copy_entries(DIR *from, int to, error *err)
{
    for (const char *name; (name = dir_next(from));) {
        if (!copy_entry(dirfd(from), to, name, err))
            return false;
    }
    return errno == 0 || error_errno(err, errno, "read a folder");
}

bool tmpfs_copy(const char *path, error *err)
{
    AUTO_DIR DIR *original = opendir(path);
    if (!original || mount("tmpfs", path, "tmpfs", 0, "mode=755") < 0)
        return error_errno(err, errno, "cover %s", path);
    AUTO_FD int copy = file_open_dir(AT_FDCWD, path, err);
    if (copy < 0 || !copy_entries(original, copy, err))
        return error_wrap(err, "copy %s", path);
    return mount(NULL, path, NULL, MS_REMOUNT | MS_RDONLY, NULL) == 0 ||
           error_errno(err, errno, "make the copy of %s read-only", path);
}
