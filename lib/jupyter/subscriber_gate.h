/* Applies peer_check.h to an iopub socket whose connections ZeroMQ itself accepts.
 *
 * ZeroMQ's authentication (ZAP) holds each handshake until it is answered, but does not say which
 * connection it asks about. The socket's monitor does, and earlier. So every connection that the
 * monitor has reported is checked, and cut if need be, before any handshake is let through. */
#pragma once

#include "jupyter/channel.h"

/* Leaves *gate NULL if the connection needs none. A transport can have one. */
MUST_CHECK bool subscriber_gate_open(subscriber_gate **gate, transport *t,
                                     const connection_info *info, int log_fd, error *err);
/* Free the channel first. */
void subscriber_gate_free(subscriber_gate *gate);

/* Call subscriber_gate_serve once, and then whenever one of these is readable. */
enum { SUBSCRIBER_GATE_FD_COUNT = 2 };
void subscriber_gate_get_fds(const subscriber_gate *gate, int fds[SUBSCRIBER_GATE_FD_COUNT]);
void subscriber_gate_serve(subscriber_gate *gate);
