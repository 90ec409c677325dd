/* Holds small iopub messages back, so that they leave in one burst. Each one sent alone wakes four
 * threads on its way to the caller, which is most of the time of a short cell. Not thread-safe. */
#pragma once

#include "core/publisher.h"

typedef struct {
    publisher iopub;
    bool holding;
    buffer held;
    /* The `stream` messages that follow those held, and will leave as one (message_split). */
    struct {
        buffer parent;
        buffer contents;
        uint64_t sequence;
        size_t count;
    } joined;
} outbox;

void outbox_release(outbox *box);

/* Sends in order, now or at a later flush. Returns true if anything is still held. */
bool outbox_send(outbox *box, const char *type, uint64_t sequence, const message_parts *parts);

/* The same for a `stream` message, whose content must be JSON on one line. */
bool outbox_send_stream(outbox *box, uint64_t sequence, span parent, span content);

void outbox_flush(outbox *box);
