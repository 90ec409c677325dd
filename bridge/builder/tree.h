/* Reads and writes a template's root from the host, while nothing runs in it.
 *
 * Other people's code has written the tree, so each path in it is resolved as if root_fd were "/":
 * no link leads out to the host. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <sys/types.h>

/* Ids as a sandbox sees them. They take effect only in a build run by root. */
enum { TREE_ROOT = 0, TREE_USER = 1000 };

int tree_open(int root_fd, const char *path, int flags, error *err);
bool tree_has(int root_fd, const char *path);
MUST_CHECK bool tree_read(int root_fd, const char *path, buffer *out, error *err);

/* Opens a folder. It and its parents are made for `owner` where they are missing. */
int tree_make_dir(int root_fd, const char *path, uid_t owner, error *err);

/* These two replace what is there, and make missing folders. */
MUST_CHECK bool tree_write(int root_fd, const char *path, span bytes, error *err);
MUST_CHECK bool tree_link(int root_fd, const char *path, const char *target, error *err);

MUST_CHECK bool tree_remove(int root_fd, const char *path, error *err);

/* Copies a host file or folder to `path`, merging folders. Links beneath `source` stay links. */
typedef struct {
    uid_t owner;
    bool keep_owners;        /* in place of `owner` */
    bool keep_existing;      /* leave alone the files that are there */
    bool follow_links;       /* copy what links lead to */
    bool public_only;        /* leave out what not everyone may read */
    bool share_files;        /* hard links, for trees that will never change */
    const char *const *skip; /* patterns for paths, as "/proc"; NULL, or ended by NULL */
} tree_copy_options;

MUST_CHECK bool tree_copy(const char *source, int root_fd, const char *path,
                          const tree_copy_options *options, error *err);
