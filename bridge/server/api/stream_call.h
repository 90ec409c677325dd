/* A call to a supervisor or an init whose connection becomes a stream for somebody else.
 *
 * It reads the one frame that answers the call, and not a byte more: whatever the other side sends
 * next stays in the socket for its new owner. */
#pragma once

#include "base/json.h"

#include <uv.h>

typedef struct stream_call stream_call;

/* One of these fires, once, on a later turn. The call has been freed by then. */
typedef struct {
    /* The owner takes the socket, and borrows the answer, which is not to be trusted. */
    void (*on_open)(void *owner, int socket, const json_t *answer);
    /* `was_refused` tells a FRAME_ERROR from a connection that broke or stayed silent. */
    void (*on_failure)(void *owner, const error *why, bool was_refused);
} stream_call_handlers;

/* An on_failure for an owner that is an api_request: it finishes that with the error. */
void stream_call_fail_request(void *request, const error *why, bool was_refused);

/* Takes a socket from sandbox_connect. The request must be small enough for one write. */
stream_call *stream_call_start(uv_loop_t *loop, int socket, const json_t *request,
                               const stream_call_handlers *handlers, void *owner);

/* Calls it off. */
void stream_call_free(stream_call *c);
