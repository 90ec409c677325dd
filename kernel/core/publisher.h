/* The kernel's end of iopub. It drops nothing while a subscriber keeps reading. Not thread-safe. */
#pragma once

#include "jupyter/channel.h"

typedef struct {
    channel *iopub;
    session *session;
    int log_fd;
} publisher;

/* Gives the parts a header and a topic, and sends them. A sequence of 0 is left out. */
void publisher_send(const publisher *p, const char *type, uint64_t sequence,
                    const message_parts *parts);

/* Call it after sending, which may have swallowed the signal of a new subscriber. */
void publisher_end_burst(const publisher *p);

/* Blocks until somebody subscribes. */
void publisher_await_subscriber(const publisher *p);
