/* A request's body: collected, streamed or skipped. */
#include "server/http/internal.h"

#include <inttypes.h>
#include <strings.h>

enum { BULK_LEN = 8 * MIB };

/* Two ways to find the body's end would let a request be smuggled past a proxy. */
bool body_init(http_request *r, error *err)
{
    int framings = 0;
    for (const http_field *field = r->headers; field->name; field++) {
        if (strcasecmp(field->name, "Content-Length") == 0) {
            r->body.declared_len = strtoull(field->value, NULL, 10);
            framings++;
        } else if (strcasecmp(field->name, "Transfer-Encoding") == 0) {
            if (strcasecmp(field->value, "chunked") != 0)
                return error_set(err, ERR_INVALID, "the only Transfer-Encoding taken is chunked");
            r->body.declared_len = HTTP_UNKNOWN_LENGTH;
            framings++;
        }
    }
    return framings <= 1 || error_set(err, ERR_INVALID,
                                      "send one Content-Length or one Transfer-Encoding, not more");
}

static uint64_t stall_limit_ms(const http_request *r)
{
    switch (r->body.state) {
    case BODY_STREAMED:
        return HTTP_STREAM_STALL_MS;
    case BODY_COLLECTED:
        return HTTP_BODY_STALL_MS;
    case BODY_SKIPPED:
        return r->reply.state == REPLY_WHOLE ? HTTP_SKIP_TIMEOUT_MS : HTTP_BODY_STALL_MS;
    case BODY_PAUSED:
    case BODY_DONE:
        break;
    }
    return 0;
}

static void enter(http_request *r, body_state state)
{
    r->body.state = state;
    if (!r->connection)
        return;
    http_connection_set_timeout(r->connection, stall_limit_ms(r));
    if (state != BODY_PAUSED)
        http_connection_wake(r->connection);
}

static bool is_too_long(const request_body *body)
{
    bool is_declared = body->declared_len != HTTP_UNKNOWN_LENGTH;
    return (is_declared ? body->declared_len : body->received_len) > body->max_len;
}

static void refuse_too_long(http_request *r)
{
    http_reply_error(r, 413, "the request's body is longer than the limit of %" PRIu64 " bytes",
                     r->body.max_len);
}

void http_read_body(http_request *request, size_t max_bytes,
                    void (*on_body)(http_request *request, span body, void *data), void *data)
{
    request->body.max_len = max_bytes;
    request->body.on_collected = on_body;
    request->body.data = data;
    enter(request, BODY_COLLECTED);
    if (is_too_long(&request->body))
        refuse_too_long(request);
    else
        request_list_orphan(request);
}

void http_body_resume(http_request *request)
{
    if (request->body.state == BODY_PAUSED)
        enter(request, BODY_STREAMED);
}

void http_body_pause(http_request *request)
{
    if (request->body.state == BODY_STREAMED)
        enter(request, BODY_PAUSED);
}

void body_skip(http_request *r)
{
    if (r->body.state == BODY_DONE)
        return;
    /* Only the library can stream a reply, and it does so only after the whole request. */
    r->body.max_len =
        r->reply.state == REPLY_WHOLE ? r->body.received_len + HTTP_SKIP_BYTES : UINT64_MAX;
    enter(r, BODY_SKIPPED);
    if (r->connection && is_too_long(&r->body))
        reply_early(r);
}

/* With little room, each read reopens TCP's window and so pays for sending the next packet. Linux
 * makes room for a low-water mark, within tcp_rmem, and keeps it when the mark is gone. SO_RCVBUF
 * would do too, but its limit is mostly far lower and it ends the automatic tuning. */
static void widen_window(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &(int){BULK_LEN}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &(int){1}, sizeof(int));
}

bool body_take(http_request *r, span bytes)
{
    request_body *body = &r->body;
    if (body->state == BODY_PAUSED)
        return false;
    body->received_len += bytes.len;
    if (r->reply.state != REPLY_WHOLE)
        http_connection_set_timeout(r->connection, stall_limit_ms(r));

    if (body->state == BODY_STREAMED) {
        if (body->received_len >= BULK_LEN && body->received_len - bytes.len < BULK_LEN)
            widen_window(r->connection->fd);
        if (r->events && r->events->on_body)
            r->events->on_body(r->events_data, bytes);
    } else if (body->state == BODY_COLLECTED) {
        if (is_too_long(body))
            refuse_too_long(r);
        else
            buffer_add(&body->collected, bytes);
    } else if (is_too_long(body)) {
        reply_early(r);
    }
    return true;
}

void body_end(http_request *r)
{
    if (r->body.state == BODY_PAUSED)
        return;
    body_state ended = TAKE_VALUE(r->body.state, BODY_DONE);
    if (ended == BODY_COLLECTED)
        r->body.on_collected(r, buffer_span(&r->body.collected), r->body.data);
    else if (ended == BODY_STREAMED && r->events && r->events->on_body_end)
        r->events->on_body_end(r->events_data);
}
