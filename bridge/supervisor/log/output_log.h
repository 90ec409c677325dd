/* The numbered records of a sandbox's executions, in append-only segment files.
 *
 * A record's number is its position: the bytes written before it, ever. Each reader is a cursor, so
 * a slow one costs disk and never memory. New records are served from memory until they are
 * published, and for as long as the disk refuses them. Nothing is synced. */
#pragma once

#include "supervisor/log/segments.h"

#include <stdint.h>
#include <sys/queue.h>
#include <uv.h>

typedef struct output_log output_log;

/* These are stored: never renumber them. */
typedef enum {
    RECORD_BEGIN = 1,   /* execution_head, then the code */
    RECORD_COUNT = 2,   /* the execution count, in decimal */
    RECORD_STDOUT = 3,  /* text */
    RECORD_STDERR = 4,  /* text */
    RECORD_RESULT = 5,  /* the content of execute_result, unchecked; so for the next three */
    RECORD_DISPLAY = 6, /* display_data */
    RECORD_UPDATE = 7,  /* update_display_data */
    RECORD_CLEAR = 8,   /* clear_output */
    RECORD_OMITTED = 9, /* {bytes, reason} */
    RECORD_ERROR = 10,  /* the `error` event less its type; RECORD_END follows */
    RECORD_END = 11,    /* the `end_of_execution` event less its type */
    RECORD_HELD = 12,   /* of no execution: output from between cells, as recorder.c lays it out */
    RECORD_WIDGET = 13, /* the content of comm_open, comm_msg or comm_close, unchecked */
} record_kind;

typedef struct {
    record_kind kind;
    log_position execution; /* where its RECORD_BEGIN is */
    int64_t time_ns;
    log_position position; /* set by log_cursor_next */
    size_t len;            /* set by log_cursor_next: of the payload */
} log_record;

/* Opens the log in the folder dir_fd, which is borrowed. No file is made until it is needed. */
output_log *output_log_open(uv_loop_t *loop, int dir_fd, log_limits limits);

log_position output_log_start(const output_log *log);
log_position output_log_end(const output_log *log);

/* Whether the oldest records have been dropped. */
bool output_log_is_trimmed(const output_log *log);

/* Appends a record whose payload is `head` and then `body`. It is published within a few
 * milliseconds, so that the records of a short cell leave together. */
void output_log_append(output_log *log, const log_record *record, span head, span body);

/* Writes the new records to disk, then tells the cursors of them. */
void output_log_publish(output_log *log);
log_position output_log_published_end(const output_log *log);

/* False when the disk refuses records, and `len` more would put over `limit` bytes in memory. */
bool output_log_has_room(const output_log *log, size_t len, size_t limit);

typedef struct log_cursor {
    log_position position;  /* may be set to the position of any record */
    uint64_t skipped_bytes; /* grows by what was trimmed, or damaged, before it could be read */
    /* Optional. It may close this cursor and no other, and must not append. */
    void (*on_publish)(void *owner);
    void *owner;

    /* Private. */
    output_log *log;
    LIST_ENTRY(log_cursor) link;
    buffer window;
    log_position window_start;
} log_cursor;

#define AUTO_LOG_CURSOR AUTO(log_cursor_close)

void log_cursor_open(log_cursor *cursor, output_log *log, log_position position);
void log_cursor_close(log_cursor *cursor);

/* Steps over the next record without reading its payload. False at the end of the log. */
bool log_cursor_next(log_cursor *cursor, log_record *record);

/* At most max_len bytes of a record's payload, valid until the cursor or the log is next used.
 * Empty if they cannot be read. */
span log_cursor_payload(log_cursor *cursor, const log_record *record, size_t max_len);
