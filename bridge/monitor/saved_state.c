#include "monitor/saved_state.h"

#include "base/dir.h"
#include "base/disk_usage.h"
#include "base/file.h"
#include "protocol/monitor.h"
#include "protocol/supervisor.h"

#include <sys/stat.h>

typedef bool copy_fn(int from_dir, int to_dir, const char *name, error *err);

/* A supervisor could have put a link or a pipe in a file's place. */
static bool copy_file(int from_dir, int to_dir, const char *name, error *err)
{
    AUTO_FD int from = openat(from_dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (from < 0 && errno == ENOENT)
        return true;
    if (fstat(from, &status) == 0 && !disk_check_room(to_dir, (uint64_t)status.st_size, err))
        return false;
    AUTO_FD int to =
        from < 0 ? -1 : openat(to_dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return (to >= 0 && file_copy_content(from, to)) || error_errno(err, errno, "copy %s", name);
}

static bool link_file(int from_dir, int to_dir, const char *name, error *err)
{
    return linkat(from_dir, name, to_dir, name, 0) == 0 ||
           (errno == EMLINK ? copy_file(from_dir, to_dir, name, err)
                            : error_errno(err, errno, "share %s", name));
}

static int make_folder(int dir, const char *name, error *err)
{
    mkdirat(dir, name, 0700);
    return file_open_dir_beneath(dir, name, err);
}

static bool copy_folder(int from_dir, int to_dir, const char *name, copy_fn *copy, error *err)
{
    AUTO_DIR DIR *from = dir_adopt(file_open_dir_beneath(from_dir, name, NULL));
    AUTO_FD int to = from ? make_folder(to_dir, name, err) : -1;
    for (const char *entry; to >= 0 && (entry = dir_next(from));) {
        if (!copy(dirfd(from), to, entry, err))
            return false;
    }
    return !from || to >= 0;
}

bool saved_state_copy(int from_dir, int to_dir, error *err)
{
    if (!copy_file(from_dir, to_dir, SUPERVISOR_CONTEXTS_FILE, err))
        return false;
    AUTO_FD int from = file_open_dir_beneath(from_dir, GVISOR_FOLDER, NULL);
    if (!file_exists(from, MEMORY_FOLDER))
        return true;
    AUTO_FD int to = make_folder(to_dir, GVISOR_FOLDER, err);
    return to >= 0 && copy_folder(from_dir, to_dir, SUPERVISOR_OUTPUT_FOLDER, copy_file, err) &&
           copy_folder(from, to, MEMORY_FOLDER, link_file, err);
}

bool saved_state_remove(int dir, error *err)
{
    AUTO_FD int store = file_open_dir_beneath(dir, GVISOR_FOLDER, NULL);
    return (store < 0 || file_remove_tree(store, MEMORY_FOLDER, err)) &&
           file_remove_tree(dir, SUPERVISOR_CONTEXTS_FILE, err);
}
