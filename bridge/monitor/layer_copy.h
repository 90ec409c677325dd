/* A faithful copy of a tree that a sandbox wrote, as an overlay's upper layer needs it: modes,
 * owners, times, extended attributes, whiteouts, hard links and holes. Links are never followed. */
#pragma once

#include "base/error.h"

#include <stdint.h>

enum { LAYER_COPY_MAX_DEPTH = 500 };

/* Ids from `from` to from + count - 1 become those from `to`. Others stay as they are. */
typedef struct {
    uint32_t from;
    uint32_t to;
    uint32_t count;
} layer_copy_shift;

/* Copies the file or folder `name`, if there is one, from one folder to the other. It blocks, and
 * syncs nothing. It fails with ERR_NO_SPACE before it would take the last of the disk. */
MUST_CHECK bool layer_copy(int from_dir, int to_dir, const char *name, layer_copy_shift shift,
                           error *err);
