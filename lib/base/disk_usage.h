/* The disk space that a tree of files takes, and what is left. */
#pragma once

#include "base/error.h"

#include <stdint.h>

/* Every file counts as at least this much, so that a bound on bytes is one on inodes too. */
enum { DISK_BYTES_PER_INODE = 4096 };

/* Blocks. It follows no link, in `path` or beneath it, and takes any depth. A file with several
 * names counts once, and what cannot be read counts as nothing. */
uint64_t disk_usage_of(int dir_fd, const char *path);

typedef struct {
    uint64_t free_bytes;
    uint64_t
        reserve_bytes; /* to be left free: a twentieth of the disk, or 256 MiB if that is less */
    uint64_t free_inodes;
    uint64_t reserve_inodes; /* likewise */
} disk_space;

/* Of the disk that fd lies on. */
MUST_CHECK bool disk_space_of(int fd, disk_space *space, error *err);

/* ERR_NO_SPACE if that many bytes would eat into the reserve. */
MUST_CHECK bool disk_check_room(int fd, uint64_t bytes, error *err);
