/* Whole and streamed replies, and handing over the socket instead of one. */
#include "base/json.h"
#include "base/json_text.h"
#include "server/http/internal.h"

#include <assert.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>

#define JSON_TYPE "application/json"

enum { MAX_BLOCK_BYTES = 128 * 1024 };

static bool next_header(span *headers, http_field *field)
{
    if (headers->len == 0)
        return false;
    field->name = headers->data;
    *headers = span_after(*headers, strlen(field->name) + 1);
    field->value = headers->data;
    *headers = span_after(*headers, strlen(field->value) + 1);
    return true;
}

static void write_error(buffer *out, int status, const char *message)
{
    buffer_printf(out, "{\"code\":%d,\"message\":", status);
    json_text_quote(out, span_of(message));
    buffer_add_text(out, "}");
}

static void send_raw(int fd, int status, span headers, span body)
{
    AUTO_BUFFER buffer text = {0};
    buffer_printf(&text, "HTTP/1.1 %d %s\r\nConnection: close\r\nContent-Length: %zu\r\n", status,
                  MHD_get_reason_phrase_for((unsigned)status), body.len);
    for (http_field field; next_header(&headers, &field);)
        buffer_printf(&text, "%s: %s\r\n", field.name, field.value);
    buffer_add_text(&text, "\r\n");
    buffer_add(&text, body);
    send(fd, text.data, text.len, MSG_NOSIGNAL);
    shutdown(fd, SHUT_WR);
}

void reply_send_raw_error(int fd, int status, const char *message)
{
    AUTO_BUFFER buffer body = {0};
    write_error(&body, status, message);
    send_raw(fd, status, SPAN("Content-Type\0" JSON_TYPE "\0"), buffer_span(&body));
}

void reply_early(http_request *r)
{
    const request_reply *reply = &r->reply;
    send_raw(r->connection->fd, reply->status, buffer_span(&reply->headers),
             buffer_span(&reply->queue));
    http_connection_linger(r->connection);
}

static ssize_t read_stream(void *connection, uint64_t position, char *into, size_t room)
{
    (void)position;
    http_connection *c = connection;
    http_request *r = c->request;
    if (!r)
        return MHD_CONTENT_READER_END_WITH_ERROR;

    request_reply *reply = &r->reply;
    span block = span_head(buffer_span(&reply->queue), room);
    if (block.len == 0 && reply->state == REPLY_STREAM) {
        buffer_clear(&reply->queue);
        http_connection_suspend(c);
        return 0;
    }
    if (block.len == 0) {
        if (reply->state == REPLY_STREAM_ENDED && reply->declared_len == HTTP_UNKNOWN_LENGTH)
            return MHD_CONTENT_READER_END_OF_STREAM;
        http_connection_drop(c);
        return MHD_CONTENT_READER_END_WITH_ERROR;
    }

    memcpy(into, block.data, block.len);
    buffer_consume(&reply->queue, block.len);
    reply->sent_len += block.len;
    if (reply->is_full && reply->queue.len <= HTTP_QUEUE_HIGH_WATER_BYTES / 2) {
        reply->is_full = false;
        if (r->events && r->events->on_drain)
            r->events->on_drain(r->events_data);
    }
    return (ssize_t)block.len;
}

static bool queue_response(http_request *r, struct MHD_Response *response)
{
    if (!response)
        return false;
    span headers = buffer_span(&r->reply.headers);
    for (http_field field; next_header(&headers, &field);)
        MHD_add_response_header(response, field.name, field.value);
    bool queued =
        MHD_queue_response(r->connection->library, (unsigned)r->reply.status, response) == MHD_YES;
    MHD_destroy_response(response);
    return queued;
}

static bool queue_whole(http_request *r)
{
    size_t len = r->reply.queue.len;
    char *body = buffer_take_string(&r->reply.queue);
    bool queued =
        queue_response(r, MHD_create_response_from_buffer(len, body, MHD_RESPMEM_MUST_FREE));
    http_connection_detach(r->connection);
    return queued;
}

static bool queue_stream(http_request *r)
{
    /* Chunks are built in the connection's own memory, and need no block. */
    uint64_t len = r->reply.declared_len;
    size_t block = len == HTTP_UNKNOWN_LENGTH ? 4 * KIB
                   : len < MAX_BLOCK_BYTES    ? len + 1
                                              : MAX_BLOCK_BYTES;
    return queue_response(
        r, MHD_create_response_from_callback(len, block, read_stream, r->connection, NULL));
}

bool reply_advance(http_request *r)
{
    switch (r->reply.state) {
    case REPLY_NONE:
        http_connection_suspend(r->connection);
        return true;
    case REPLY_WHOLE:
        return queue_whole(r);
    case REPLY_STREAM_ENDED:
        /* It ended before any of it left, as a short cell's does: one send will do, not three. */
        return r->reply.declared_len == HTTP_UNKNOWN_LENGTH ? queue_whole(r) : queue_stream(r);
    case REPLY_STREAM:
    case REPLY_STREAM_ABORTED:
        return queue_stream(r);
    case REPLY_SOCKET:
        r->reply.socket_fd = fcntl(r->connection->fd, F_DUPFD_CLOEXEC, 0);
        http_tag_socket(r, r->reply.socket_fd);
        break;
    }
    return false;
}

static void begin(http_request *r, reply_state state, int status, const char *content_type)
{
    assert(r->reply.state == REPLY_NONE);
    r->reply.state = state;
    r->reply.status = status;
    if (content_type)
        http_add_header(r, "Content-Type", content_type);
    body_skip(r);
    http_connection_wake(r->connection);
}

static void reply_with_queue(http_request *r, int status, const char *content_type)
{
    begin(r, REPLY_WHOLE, status, content_type);
    request_finish(r);
}

void http_add_header(http_request *request, const char *name, const char *value)
{
    if (strpbrk(name, "\r\n") || strpbrk(value, "\r\n"))
        return;
    buffer_append(&request->reply.headers, name, strlen(name) + 1);
    buffer_append(&request->reply.headers, value, strlen(value) + 1);
}

void http_reply(http_request *request, int status, const char *content_type, span body)
{
    buffer_add(&request->reply.queue, body);
    reply_with_queue(request, status, content_type);
}

void http_reply_empty(http_request *request, int status)
{
    reply_with_queue(request, status, NULL);
}

void http_reply_json(http_request *request, int status, const json_t *value)
{
    json_write(&request->reply.queue, value);
    reply_with_queue(request, status, JSON_TYPE);
}

void http_reply_error(http_request *request, int status, const char *format, ...)
{
    char message[2 * ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    write_error(&request->reply.queue, status, message);
    reply_with_queue(request, status, JSON_TYPE);
}

void http_stream_begin(http_request *request, int status, const char *content_type, uint64_t length)
{
    request->reply.declared_len = length;
    begin(request, REPLY_STREAM, status, content_type);
}

void http_stream_write(http_request *request, span bytes)
{
    assert(request->reply.state == REPLY_STREAM);
    if (!request->connection || bytes.len == 0)
        return;
    buffer_add(&request->reply.queue, bytes);
    if (request->reply.queue.len >= HTTP_QUEUE_HIGH_WATER_BYTES)
        request->reply.is_full = true;
    http_connection_wake(request->connection);
}

bool http_stream_full(const http_request *request)
{
    return request->reply.is_full;
}

static void end_stream(http_request *r, reply_state ending)
{
    assert(r->reply.state == REPLY_STREAM);
    r->reply.state = ending;
    http_connection_wake(r->connection);
    request_finish(r);
}

void http_stream_end(http_request *request)
{
    end_stream(request, REPLY_STREAM_ENDED);
}

void http_abort(http_request *request)
{
    if (request->reply.state == REPLY_STREAM) {
        end_stream(request, REPLY_STREAM_ABORTED);
        return;
    }
    if (request->connection)
        http_connection_drop(request->connection);
    request_finish(request);
}

void http_take_socket(http_request *request, void (*on_socket)(void *data, int fd), void *data)
{
    request->reply.on_socket = on_socket;
    request->reply.socket_data = data;
    begin(request, REPLY_SOCKET, 101, NULL);
    request_finish(request);
}
