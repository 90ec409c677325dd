/* The files of an output log: runs of bytes, each named for the position at which it starts.
 *
 * A file that an earlier process wrote is never appended to, so a torn end stays an end. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Never 0. */
typedef uint64_t log_position;

typedef struct {
    uint64_t segment_bytes;
    uint64_t kept_bytes; /* older records go, unless a cursor has yet to pass them */
    uint64_t max_bytes;  /* older records go, whoever wants them */
} log_limits;

typedef struct segments segments;

enum { SEGMENTS_FIRST_POSITION = 1 };

segments *segments_open(int dir_fd, log_limits limits);

log_position segments_start(const segments *s);
log_position segments_end(const segments *s);

/* Where the file that holds `position` ends. If no file does, where the next one starts. */
log_position segments_boundary(const segments *s, log_position position);

/* Adds `records` and then `rest`, which together are whole records; on failure, none of them. Drops
 * old files as the limits ask. */
MUST_CHECK bool segments_append(segments *s, span records, span rest, log_position wanted_from,
                                error *err);

/* Appends up to len bytes from `position` to out, stopping at the end of their file. */
void segments_read(segments *s, log_position position, size_t len, buffer *out);
