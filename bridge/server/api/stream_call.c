#include "server/api/stream_call.h"

#include "base/alloc.h"
#include "server/api/api.h"
#include "server/sandboxes/call.h"

enum { MAX_ANSWER_BYTES = 4096 };

struct stream_call {
    int socket;
    uv_poll_t poll;
    uv_timer_t deadline;
    int open_handles;
    const stream_call_handlers *handlers;
    void *owner;
};

static void on_handle_closed(uv_handle_t *handle)
{
    stream_call *c = handle->data;
    if (--c->open_handles == 0)
        free(c);
}

void stream_call_free(stream_call *c)
{
    if (!c)
        return;
    uv_close((uv_handle_t *)&c->poll, on_handle_closed);
    uv_close((uv_handle_t *)&c->deadline, on_handle_closed);
    fd_close(&c->socket);
}

/* An honest answer is written at once, so one that is not all there is a failure. */
static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    stream_call *c = poll->data;
    AUTO_FD int socket = TAKE_FD(c->socket);
    stream_call_free(c);
    AUTO_FRAME frame f = {0};
    error err;
    bool has_frame = frame_receive(socket, MAX_ANSWER_BYTES, &f, &err);
    AUTO_JSON json_t *answer = has_frame ? frame_json(&f, &err) : NULL;
    if (answer)
        c->handlers->on_open(c->owner, TAKE_FD(socket), answer);
    else
        c->handlers->on_failure(c->owner, &err, has_frame && f.kind == FRAME_ERROR);
}

static void on_deadline(uv_timer_t *deadline)
{
    stream_call *c = deadline->data;
    stream_call_free(c);
    c->handlers->on_failure(c->owner, &(error){ERR_TIMEOUT, "the sandbox did not answer in time"},
                            false);
}

void stream_call_fail_request(void *request, const error *why, bool was_refused)
{
    (void)was_refused;
    api_fail(request, why);
}

stream_call *stream_call_start(uv_loop_t *loop, int socket, const json_t *request,
                               const stream_call_handlers *handlers, void *owner)
{
    stream_call *c = xalloc(sizeof *c);
    *c = (stream_call){.socket = socket, .open_handles = 2, .handlers = handlers, .owner = owner};
    if (!frame_send_json(socket, FRAME_JSON, request, NULL, NULL))
        shutdown(socket, SHUT_RDWR); /* reading then reports it */
    uv_poll_init(loop, &c->poll, socket);
    uv_timer_init(loop, &c->deadline);
    c->poll.data = c->deadline.data = c;
    uv_poll_start(&c->poll, UV_READABLE, on_readable);
    uv_timer_start(&c->deadline, on_deadline, SANDBOX_CALL_TIMEOUT_MS, 0);
    return c;
}
