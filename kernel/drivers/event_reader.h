/* Splits the bytes that a child interpreter sends into the events of protocol.h. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

enum { EVENT_MAX_FIELDS = 3, EVENT_MAX_LEN = 256 * 1024 * 1024 };

typedef enum {
    EVENT_NONE, /* the next one is not all there yet */
    EVENT_RUNNING,
    EVENT_FLUSH,
    EVENT_DISPLAY,
    EVENT_RESULT,
    EVENT_ERROR,
    EVENT_INTERRUPTED,
    EVENT_DONE,
    EVENT_INPUT,
    EVENT_ANSWER,
} event_kind;

typedef struct {
    event_kind kind;
    span fields[EVENT_MAX_FIELDS];
} event;

/* All zeros is an empty reader. Append what arrives to `input`. */
typedef struct {
    buffer input;
    size_t scanned; /* private, as are the rest: bytes of the next event that have been seen */
    size_t field_count;
    event_kind kind;
    bool is_whole;
} event_reader;

/* The fields are valid until the next call or append. After a failure the stream is beyond use. */
MUST_CHECK bool event_reader_next(event_reader *reader, event *next, error *err);
