#include "base/byte_stream.h"

#include "base/alloc.h"

enum { READ_BYTES = 64 * 1024, FINISH_TIMEOUT_MS = 30 * 1000 };

struct byte_stream {
    union {
        uv_handle_t handle;
        uv_stream_t stream;
        uv_pipe_t pipe;
    } socket;
    uv_timer_t finish_deadline;
    int open_handles;
    const byte_stream_handlers *handlers; /* NULL once the owner has let go */
    void *owner;
};

typedef struct {
    uv_write_t request;
    char bytes[];
} queued_write;

static void allocate(uv_handle_t *handle, size_t suggested, uv_buf_t *into)
{
    (void)handle, (void)suggested;
    *into = uv_buf_init(xrealloc(NULL, READ_BYTES), READ_BYTES);
}

static void on_read(uv_stream_t *stream, ssize_t got, const uv_buf_t *from)
{
    byte_stream *s = stream->data;
    if (got > 0)
        s->handlers->on_data(s->owner, (span){from->base, (size_t)got});
    else if (got < 0)
        s->handlers->on_end(s->owner);
    free(from->base);
}

byte_stream *byte_stream_new(uv_loop_t *loop, int socket, const byte_stream_handlers *handlers,
                             void *owner)
{
    byte_stream *s = xalloc(sizeof *s);
    *s = (byte_stream){.handlers = handlers, .owner = owner, .open_handles = 2};
    uv_pipe_init(loop, &s->socket.pipe, false);
    uv_timer_init(loop, &s->finish_deadline);
    s->socket.handle.data = s->finish_deadline.data = s;
    uv_pipe_open(&s->socket.pipe, socket);
    byte_stream_resume(s);
    return s;
}

void byte_stream_set_handlers(byte_stream *s, const byte_stream_handlers *handlers, void *owner)
{
    s->handlers = handlers;
    s->owner = owner;
}

static void on_closed(uv_handle_t *handle)
{
    byte_stream *s = handle->data;
    if (--s->open_handles == 0)
        free(s);
}

void byte_stream_free(byte_stream *s)
{
    if (!s || uv_is_closing(&s->socket.handle))
        return;
    s->handlers = NULL;
    uv_close(&s->socket.handle, on_closed);
    uv_close((uv_handle_t *)&s->finish_deadline, on_closed);
}

static void on_finish_deadline(uv_timer_t *timer)
{
    byte_stream_free(timer->data);
}

void byte_stream_finish(byte_stream *s)
{
    if (!s || byte_stream_pending(s) == 0) {
        byte_stream_free(s);
        return;
    }
    s->handlers = NULL;
    byte_stream_pause(s);
    uv_timer_start(&s->finish_deadline, on_finish_deadline, FINISH_TIMEOUT_MS, 0);
}

static void on_written(uv_write_t *request, int status)
{
    (void)status;
    byte_stream *s = request->handle->data;
    free(request);
    if (byte_stream_pending(s) > 0)
        return;
    if (!s->handlers)
        byte_stream_free(s);
    else if (s->handlers->on_drain)
        s->handlers->on_drain(s->owner);
}

void byte_stream_write(byte_stream *s, span bytes)
{
    uv_buf_t block = {.base = (char *)bytes.data, .len = bytes.len};
    int sent = uv_try_write(&s->socket.stream, &block, 1);
    span rest = span_after(bytes, sent > 0 ? (size_t)sent : 0);
    if (rest.len == 0 || (sent < 0 && sent != UV_EAGAIN))
        return;

    queued_write *queued = xrealloc(NULL, sizeof *queued + rest.len);
    block = (uv_buf_t){.base = memcpy(queued->bytes, rest.data, rest.len), .len = rest.len};
    if (uv_write(&queued->request, &s->socket.stream, &block, 1, on_written) < 0)
        free(queued);
}

size_t byte_stream_pending(const byte_stream *s)
{
    return uv_stream_get_write_queue_size(&s->socket.stream);
}

void byte_stream_pause(byte_stream *s)
{
    uv_read_stop(&s->socket.stream);
}

void byte_stream_resume(byte_stream *s)
{
    uv_read_start(&s->socket.stream, allocate, on_read);
}
