/* Root file systems, as detached mounts. They are made with the bridge's own privilege, before any
 * namespace is entered. `ids` is the host's range for the ids inside, or has a count of 0 where the
 * bridge has only its own. */
#pragma once

#include "isolation/linux/userns.h"

/* A folder and what is mounted beneath it, read-only. */
int mounts_open_read_only(const char *path, error *err);

/* A folder to be written in place, its owners shifted by ids. */
int mounts_open_shifted(const char *path, id_range ids, error *err);

/* The same for a folder that an unprivileged process is to use as its owner. It follows no link
 * and runs no program there. */
int mounts_open_owned_by(int dir, id_range ids, error *err);

/* dir/files over the folder `lower`. The caller has a mount namespace of its own, in which it
 * opened dir. */
int mounts_open_overlay(const char *lower, int dir, id_range ids, error *err);

/* The same, with an upper layer in memory. Moves the caller to a mount namespace of its own. */
int mounts_open_scratch(const char *lower, id_range ids, error *err);
