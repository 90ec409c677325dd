/* The kernel's five channels, bound as its connection file says. */
#pragma once

#include "core/kernel.h"
#include "jupyter/subscriber_gate.h"

typedef struct {
    transport *transport;
    session *session;
    channel *channels[CHANNEL_COUNT];
    subscriber_gate *gate; /* or NULL */
    int log_fd;
} endpoints;

/* On failure, close what was opened. */
MUST_CHECK bool endpoints_open(endpoints *e, const kernel_options *options, int log_fd, error *err);

/* Waits briefly for unsent messages. */
void endpoints_close(endpoints *e);

/* Answers X_request with X_reply, and nothing else. A reply that cannot be delivered is logged: its
 * client is gone, or has stopped reading. */
void endpoints_reply(const endpoints *e, channel_kind kind, const message *request, span metadata,
                     span content);
