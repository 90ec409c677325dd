/* Numbers in the text files of /proc and of cgroups. */
#pragma once

#include <stdint.h>

/* The number after `key` on the first line that starts with it, or 0 if there is none. */
uint64_t counters_read(int dir_fd, const char *path, const char *key);

/* The same from a short file that is kept open, in one system call. */
uint64_t counters_read_open(int fd, const char *key);
