#include "gvisor/guest/programs.h"

#include "base/alloc.h"
#include "base/file.h"
#include "gvisor/guest_calls.h"

#include <ftw.h>
#include <limits.h>
#include <sys/mount.h>
#include <sys/stat.h>

enum { OPEN_FOLDERS = 16 };

/* Python trusts compiled code by the time of its source. */
static int copy_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)place;
    AUTO_FREE char *copy = xasprintf(GUEST_PROGRAMS "%s", path);
    char target[PATH_MAX] = {0};
    if (kind == FTW_D)
        return mkdir(copy, 0755);
    if (kind == FTW_SL)
        return readlink(path, target, sizeof target - 1) < 0 ? -1 : symlink(target, copy);
    AUTO_FD int from = open(path, O_RDONLY | O_CLOEXEC);
    AUTO_FD int to = open(copy, O_WRONLY | O_CREAT | O_CLOEXEC, status->st_mode & 0755);
    return file_copy_content(from, to)
               ? futimens(to, (struct timespec[]){status->st_atim, status->st_mtim})
               : -1;
}

bool programs_move_to_memory(const char *own_path, error *err)
{
    char *copy = GUEST_PROGRAMS GUEST_PROGRAM;
    if (strcmp(own_path, copy) == 0)
        return true;
    if (mount("tmpfs", GUEST_PROGRAMS, "tmpfs", 0, "mode=755") == 0 &&
        nftw(GUEST_RUNTIME, copy_entry, OPEN_FOLDERS, FTW_PHYS) == 0 &&
        nftw(GUEST_SUPERVISOR, copy_entry, OPEN_FOLDERS, FTW_PHYS) == 0)
        execv(copy, (char *[]){copy, NULL});
    return error_errno(err, errno, "copy cellbridge's programs");
}
