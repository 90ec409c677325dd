/* The latest of one command's output, in the pieces in which it was read. A position counts the
 * bytes that the command had written before it. */
#pragma once

#include "base/buffer.h"

#include <stdint.h>

typedef enum { CHANNEL_STDOUT, CHANNEL_STDERR, CHANNEL_PTY } output_channel;

typedef struct {
    buffer pieces;
    int64_t start; /* the position of the oldest piece */
    int64_t end;
} history;

/* Valid until the history changes. */
typedef struct {
    span pieces;
    int64_t position;
} history_cursor;

void history_add(history *h, output_channel channel, span bytes);

/* Counts bytes that need not be kept, and forgets all before them. */
void history_pass(history *h, size_t len);

/* The first piece at or after `from` with which the rest takes at most max_len of memory. */
history_cursor history_seek(const history *h, int64_t from, size_t max_len);

/* Forgets all before that piece. */
void history_trim(history *h, int64_t from, size_t max_len);

/* False at the end. */
bool history_next(history_cursor *cursor, output_channel *channel, span *bytes);
