/* How far a Jupyter client may fall behind. What it has yet to read waits in memory. */
#pragma once

#include "base/alloc.h"
#include "jupyter/message.h"

enum {
    /* The largest message fits, and so does all that the log keeps of one cell. */
    BACKLOG_MAX_BYTES = MESSAGE_MAX_BYTES + 64 * 1024 * 1024,
    /* Once several clients are behind, before their sum reaches the limit of the process. */
    BACKLOG_CROWDED_BYTES = 128 * 1024 * 1024,
    BACKLOG_CROWDED_HEAP_BYTES = 1024 * 1024 * 1024,
};

static inline bool backlog_is_too_long(size_t bytes)
{
    return bytes > BACKLOG_MAX_BYTES ||
           (bytes > BACKLOG_CROWDED_BYTES && alloc_bytes_in_use() > BACKLOG_CROWDED_HEAP_BYTES);
}
