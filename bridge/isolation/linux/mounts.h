/* Root file systems, as detached mounts. They are made with the bridge's own privilege, before any
 * namespace is entered. `ids` is the host's range for the ids inside, or has a count of 0 where the
 * bridge has only its own. */
#pragma once

#include "ipc/fd_list.h"
#include "isolation/linux/userns.h"

/* A folder and what is mounted beneath it, read-only. */
int mounts_open_read_only(const char *path, error *err);

/* A folder to be written in place, its owners shifted by ids. */
int mounts_open_shifted(const char *path, id_range ids, error *err);

/* The same for a folder that an unprivileged process is to use as its owner. It follows no link
 * and runs no program there. */
int mounts_open_owned_by(int dir, id_range ids, error *err);

/* For what follows, the caller has a mount namespace of its own, in which it opened each folder. */

/* A folder, read-only and with its owners shifted, for use as a layer. It is not detached. */
int mounts_attach_shifted(int dir, id_range ids, error *err);

/* Those layers, from the top down, over the folder `lower`, read-only. */
int mounts_open_merged(const char *lower, const fd_list *layers, id_range ids, error *err);

/* Such a tree, which is used up, with one more layer over its folder `path`. */
int mounts_merge_beneath(int tree, const char *path, int layer, id_range ids, error *err);

/* dir/files over the layers and `lower`. A volatile one syncs nothing, and leaves a dir/work that
 * cannot be used again. */
int mounts_open_overlay(const char *lower, const fd_list *layers, int dir, id_range ids,
                        bool is_volatile, error *err);

/* `lower` with an upper layer in memory. Moves the caller to a mount namespace of its own. */
int mounts_open_scratch(const char *lower, id_range ids, error *err);
