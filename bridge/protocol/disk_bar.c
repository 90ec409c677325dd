#include "protocol/disk_bar.h"

#include "base/file.h"

#define BAR_FILE "disk-barred"

bool disk_bar_set(int dir_fd, bool is_barred, error *err)
{
    return is_barred ? file_write(dir_fd, BAR_FILE, SPAN(""), 0600, err)
                     : file_remove_tree(dir_fd, BAR_FILE, err);
}

bool disk_bar_check(int dir_fd, error *err)
{
    return faccessat(dir_fd, BAR_FILE, F_OK, 0) < 0 ||
           error_set(err, ERR_NO_SPACE,
                     "the sandbox kept writing far past its disk limit, or onto a full host, so it "
                     "runs and stores nothing until there is room: delete files with files.remove "
                     "(POST /filesystem.Filesystem/Remove)");
}
