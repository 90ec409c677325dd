/* A connected socket on a libuv loop, as plain bytes. No callback fires from inside a call made
 * here, and none after byte_stream_free, which is safe to call from any callback. */
#pragma once

#include "base/span.h"

#include <uv.h>

typedef struct byte_stream byte_stream;

typedef struct {
    void (*on_data)(void *owner, span bytes);
    /* Optional: nothing is pending any more, after some of it had to wait. */
    void (*on_drain)(void *owner);
    /* The other side closed. The owner still frees the stream. A paused one is told
     * once resumed. */
    void (*on_end)(void *owner);
} byte_stream_handlers;

/* Owns socket from here on. handlers must outlive the stream. */
byte_stream *byte_stream_new(uv_loop_t *loop, int socket, const byte_stream_handlers *handlers,
                             void *owner);
void byte_stream_set_handlers(byte_stream *s, const byte_stream_handlers *handlers, void *owner);

/* Closes at once, dropping what is pending. */
void byte_stream_free(byte_stream *s);
/* Like byte_stream_free, but what is pending is still written, for up to 30 s. */
void byte_stream_finish(byte_stream *s);

/* Queues without bound what the socket does not take. A failed write is not reported: what the
 * other side sent before it closed can still be read. The process must ignore SIGPIPE. */
void byte_stream_write(byte_stream *s, span bytes);
size_t byte_stream_pending(const byte_stream *s);

void byte_stream_pause(byte_stream *s);
void byte_stream_resume(byte_stream *s);
