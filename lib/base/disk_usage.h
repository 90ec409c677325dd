/* The disk space that a tree of files takes. */
#pragma once

#include <stdint.h>

/* Blocks. It follows no link, in `path` or beneath it, and takes any depth. A file with several
 * names counts once, and what cannot be read counts as nothing. */
uint64_t disk_usage_of(int dir_fd, const char *path);
