/* Makes what a build wrote fit to keep on the host. */
#pragma once

#include "base/error.h"

#include <time.h>

/* Removes devices, set-id bits and file capabilities, which would be real on the host. Unless the
 * root is an image's, it also lets everyone read all, and gives `user` the folders that are always
 * theirs. */
MUST_CHECK bool seal_root(const char *root, bool on_image, error *err);

/* Saves space: `root` was copied from `original` before `copied_at` (CLOCK_REALTIME_COARSE), and
 * each file that nothing has touched since becomes a hard link to the original. */
MUST_CHECK bool seal_share_unchanged(const char *root, const char *original,
                                     struct timespec copied_at, error *err);
