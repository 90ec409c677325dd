/* Whole-file and folder operations. They block. Paths are relative to dir_fd, or AT_FDCWD. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdint.h>
#include <sys/types.h>

bool file_write_all(int fd, span bytes, error *err);

/* For a long file that will be synced, of which `len` bytes are written: now and then sets the disk
 * to work without waiting for it, so that little is left for the sync. True if it did. *begun_len
 * starts at 0. */
bool file_write_behind(int fd, off_t len, off_t *begun_len);

/* Writes all that is left of one file to another. On failure errno has the cause. */
bool file_copy_content(int from_fd, int to_fd);

/* Appends all that is left of fd to out. More than max_len bytes is ERR_TOO_LARGE. */
MUST_CHECK bool file_read_all(int fd, size_t max_len, buffer *out, error *err);
MUST_CHECK bool file_read(int dir_fd, const char *path, size_t max_len, buffer *out, error *err);

/* Creates or truncates, then writes. Neither atomic nor synced. */
bool file_write(int dir_fd, const char *path, span bytes, mode_t mode, error *err);

/* Puts the new content in place atomically, and syncs it and its folder. */
MUST_CHECK bool file_replace(int dir_fd, const char *path, span bytes, mode_t mode, error *err);

/* mkdir -p. */
MUST_CHECK bool file_make_dirs(int dir_fd, const char *path, mode_t mode, error *err);
/* The same for the folder that holds path. */
MUST_CHECK bool file_make_parents(int dir_fd, const char *path, mode_t mode, error *err);

/* A link exists even if it leads nowhere. */
bool file_exists(int dir_fd, const char *path);

/* A descriptor for a folder, or -1. */
int file_open_dir(int dir_fd, const char *path, error *err);

/* The same, following no link. */
int file_open_dir_beneath(int dir_fd, const char *path, error *err);

/* openat, with the RESOLVE_ flags of openat2 to say where path may lead. Sets errno. */
int file_open_resolving(int dir_fd, const char *path, int flags, uint64_t resolve);

/* rm -rf, of any depth, never following a link or stopping at a mode. A missing path is fine. */
bool file_remove_tree(int dir_fd, const char *path, error *err);
