/* The iopub channel that ZeroMQ clients subscribe to.
 *
 * libzmq can only stall everyone for a slow subscriber or skip messages in silence, and it bounds
 * messages, not bytes. So it publishes on a private socket, and each subscriber's bytes pass
 * through here, where one that falls too far behind is disconnected. */
#pragma once

#include "jupyter/channel_watch.h"
#include "jupyter/peer_check.h"

/* The private socket. Its file is unlinked, so only a process that holds path_fd can connect.
 * It is opened with all that needs the process's first user, or its unfiltered system calls. */
typedef struct {
    int listener;
    int path_fd;
    peer_check check; /* for those who would subscribe */
    bool is_encrypted;
} iopub_endpoint;

MUST_CHECK bool iopub_endpoint_open(iopub_endpoint *endpoint, const connection_info *info,
                                    error *err);
channel *iopub_endpoint_bind(iopub_endpoint endpoint, transport *t, session *s,
                             const connection_info *info, error *err);

typedef struct iopub iopub;

/* Lasts as long as the process. Subscribers connect to `listener`, and `publisher` is bound to the
 * endpoint. `on_change` fires when a subscriber has been welcomed, or has gone. */
iopub *iopub_new(uv_loop_t *loop, int listener, iopub_endpoint endpoint, channel_watch *publisher,
                 void (*on_change)(void *owner), void *owner);

MUST_CHECK bool iopub_send(iopub *pub, const message *msg, error *err);

/* For when output has been lost, which a subscriber must be able to tell. */
void iopub_disconnect_all(iopub *pub);

size_t iopub_subscribers(const iopub *pub);
/* There are subscribers, and what is sent now reaches everyone who has begun to connect. */
bool iopub_reaches_all(iopub *pub);
