/* Holds small iopub messages back, so that they leave in one burst. Each one sent alone wakes four
 * threads on its way to the caller, which is most of the time of a short cell. Not thread-safe. */
#pragma once

#include "core/publisher.h"

typedef struct {
    publisher iopub;
    bool holding;
    buffer held;
} outbox;

/* Sends in order, now or at a later flush. Returns true if anything is still held. */
bool outbox_send(outbox *box, const char *type, uint64_t sequence, const message_parts *parts);

void outbox_flush(outbox *box);
