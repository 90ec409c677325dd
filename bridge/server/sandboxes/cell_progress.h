/* How much of a cell's events a caller has had, so that its stream can be taken up after
 * a sleep. */
#pragma once

#include "base/id.h"
#include "base/json.h"

typedef struct {
    char id[ID_UUID_SIZE];
    bool attends;
    bool is_preview;
    int64_t events;
    size_t next_event_bytes;
    size_t repeated_bytes; /* of that event, which the sandbox is about to send again */
} cell_progress;

/* Returns the bytes that are new to the caller. */
span cell_progress_note(cell_progress *p, span bytes);

/* A new call to the supervisor, for the rest of the events. */
json_t *cell_progress_follow(cell_progress *p);
