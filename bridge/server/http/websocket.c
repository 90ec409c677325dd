/* wslay frames the messages. Its send queue has no bound and a system call per frame, so it writes
 * into a buffer of ours, which is sent once a turn. */
#include "server/http/websocket.h"

#include "base/alloc.h"
#include "base/base64.h"
#include "base/utf8.h"
#include "server/http/bounds.h"

#include <nettle/sha1.h>
#include <wslay/wslay.h>

enum { KEY_LEN = 24, MAX_REASON_LEN = 123, READ_BYTES = 32 * 1024, MAX_UNSENT_PONGS = 10000 };

typedef enum {
    WEBSOCKET_OPEN,
    WEBSOCKET_ENDED,   /* the client is done with us, and the owner has been told */
    WEBSOCKET_CLOSING, /* the owner is done with us */
} websocket_state;

struct websocket {
    websocket_state state;
    const websocket_events *events;
    void *data;
    wslay_event_context_ptr framing;
    int fd; /* -1 until the server hands it over */
    buffer input;
    buffer output;
    bool is_paused;
    bool is_full;
    bool is_broken;
    int unsent_pongs;
    int polled_events;
    uv_poll_t poll;
    uv_idle_t turn;
    uv_timer_t linger;
    int open_handles;
};

static ssize_t give_input(wslay_event_context_ptr framing, uint8_t *into, size_t room, int flags,
                          void *data)
{
    (void)flags;
    websocket *ws = data;
    span block = span_head(buffer_span(&ws->input), room);
    if (block.len == 0) {
        wslay_event_set_error(framing, WSLAY_ERR_WOULDBLOCK);
        return -1;
    }
    memcpy(into, block.data, block.len);
    buffer_consume(&ws->input, block.len);
    return (ssize_t)block.len;
}

static ssize_t take_output(wslay_event_context_ptr framing, const uint8_t *bytes, size_t len,
                           int flags, void *data)
{
    (void)framing, (void)flags;
    websocket *ws = data;
    buffer_append(&ws->output, bytes, len);
    return (ssize_t)len;
}

static void on_message(wslay_event_context_ptr framing,
                       const struct wslay_event_on_msg_recv_arg *message, void *data)
{
    (void)framing;
    websocket *ws = data;
    /* Pings are answered without the owner, so nothing else bounds their answers. */
    if (message->opcode == WSLAY_PING && ++ws->unsent_pongs > MAX_UNSENT_PONGS)
        ws->is_broken = true;
    if (ws->state != WEBSOCKET_OPEN || wslay_is_ctrl_frame(message->opcode))
        return;
    span bytes = {message->msg ? (const char *)message->msg : "", message->msg_length};
    ws->events->on_message(
        ws->data, message->opcode == WSLAY_TEXT_FRAME ? WEBSOCKET_TEXT : WEBSOCKET_BINARY, bytes);
}

static void on_handle_closed(uv_handle_t *handle)
{
    websocket *ws = handle->data;
    if (--ws->open_handles > 0)
        return;
    fd_close(&ws->fd);
    wslay_event_context_free(ws->framing);
    buffer_release(&ws->input);
    buffer_release(&ws->output);
    free(ws);
}

static void destroy(websocket *ws)
{
    if (ws->fd >= 0)
        uv_close((uv_handle_t *)&ws->poll, on_handle_closed);
    uv_close((uv_handle_t *)&ws->turn, on_handle_closed);
    uv_close((uv_handle_t *)&ws->linger, on_handle_closed);
}

static void receive(websocket *ws)
{
    ssize_t got = recv(ws->fd, buffer_reserve(&ws->input, READ_BYTES), READ_BYTES, 0);
    if (got <= 0) {
        ws->is_broken |= got == 0 || (errno != EAGAIN && errno != EINTR);
        return;
    }
    ws->input.len += (size_t)got;
    if (wslay_event_recv(ws->framing) < 0 || wslay_event_send(ws->framing) < 0)
        ws->is_broken = true;
    buffer_clear(&ws->input);
}

static void flush(websocket *ws)
{
    if (ws->output.len == 0 || ws->is_broken)
        return;
    ssize_t sent = send(ws->fd, ws->output.data, ws->output.len, MSG_NOSIGNAL);
    if (sent < 0) {
        ws->is_broken = errno != EAGAIN && errno != EINTR;
        return;
    }
    buffer_consume(&ws->output, (size_t)sent);
    if (ws->output.len > 0)
        return;
    buffer_clear(&ws->output);
    ws->unsent_pongs = 0;
    if (wslay_event_get_close_sent(ws->framing))
        shutdown(ws->fd, SHUT_WR);
}

static void tell_owner(websocket *ws)
{
    if (ws->state != WEBSOCKET_OPEN)
        return;
    if (ws->is_broken || !wslay_event_get_read_enabled(ws->framing)) {
        ws->state = WEBSOCKET_ENDED;
        ws->events->on_close(ws->data);
    } else if (ws->is_full && ws->output.len <= HTTP_QUEUE_HIGH_WATER_BYTES / 2) {
        ws->is_full = false;
        if (ws->events->on_drain)
            ws->events->on_drain(ws->data);
    }
}

static void on_ready(uv_poll_t *poll, int status, int events);

static void update_poll(websocket *ws)
{
    bool reads = ws->state != WEBSOCKET_OPEN || !ws->is_paused;
    int events = (reads ? UV_READABLE : 0) | (ws->output.len > 0 ? UV_WRITABLE : 0);
    if (ws->is_broken)
        events = 0;
    if (ws->fd >= 0 && TAKE_VALUE(ws->polled_events, events) != events)
        uv_poll_start(&ws->poll, events, on_ready);
}

static void advance(websocket *ws)
{
    uv_idle_stop(&ws->turn);
    if (ws->fd < 0 && !ws->is_broken)
        return;
    flush(ws);
    tell_owner(ws);
    if (ws->state == WEBSOCKET_CLOSING && ws->is_broken)
        destroy(ws);
    else
        update_poll(ws);
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    websocket *ws = poll->data;
    if (status < 0)
        ws->is_broken = true;
    else if (events & UV_READABLE)
        receive(ws);
    advance(ws);
}

static void on_turn(uv_idle_t *turn)
{
    advance(turn->data);
}

static void schedule_turn(websocket *ws)
{
    uv_idle_start(&ws->turn, on_turn);
}

static void on_socket(void *data, int fd)
{
    websocket *ws = data;
    if (fd >= 0 && uv_poll_init(ws->turn.loop, &ws->poll, fd) == 0) {
        ws->fd = TAKE_FD(fd);
        ws->poll.data = ws;
        ws->open_handles++;
    }
    fd_close(&fd);
    ws->is_broken = ws->fd < 0;
    advance(ws);
}

static void write_handshake(buffer *out, const char *key, const char *protocol)
{
    static const char suffix[] = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
    struct sha1_ctx hash;
    uint8_t digest[SHA1_DIGEST_SIZE];
    sha1_init(&hash);
    sha1_update(&hash, strlen(key), (const uint8_t *)key);
    sha1_update(&hash, strlen(suffix), (const uint8_t *)suffix);
    sha1_digest(&hash, sizeof digest, digest);

    buffer_add_text(out, "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n"
                         "Connection: Upgrade\r\nSec-WebSocket-Accept: ");
    base64_encode(out, (span){(const char *)digest, sizeof digest});
    buffer_add_text(out, "\r\n");
    if (protocol)
        buffer_printf(out, "Sec-WebSocket-Protocol: %s\r\n", protocol);
    buffer_add_text(out, "\r\n");
}

bool websocket_requested(const http_request *request)
{
    return strcmp(http_method(request), "GET") == 0 &&
           http_header_has(request, "Connection", "upgrade") &&
           http_header_has(request, "Upgrade", "websocket");
}

websocket *websocket_accept(http_request *request, const char *protocol, size_t max_message_bytes,
                            const websocket_events *events, void *data)
{
    const char *key = http_header(request, "Sec-WebSocket-Key");
    if (!websocket_requested(request) || !key || strlen(key) != KEY_LEN ||
        !http_header_has(request, "Sec-WebSocket-Version", "13")) {
        http_add_header(request, "Sec-WebSocket-Version", "13");
        http_reply_error(request, 400, "this route takes a WebSocket handshake, version 13");
        return NULL;
    }

    static const struct wslay_event_callbacks callbacks = {.recv_callback = give_input,
                                                           .send_callback = take_output,
                                                           .on_msg_recv_callback = on_message};
    websocket *ws = xalloc(sizeof *ws);
    *ws = (websocket){.events = events, .data = data, .fd = -1, .open_handles = 2};
    if (wslay_event_context_server_init(&ws->framing, &callbacks, ws) < 0)
        abort();
    wslay_event_config_set_max_recv_msg_length(ws->framing, max_message_bytes);
    uv_idle_init(http_loop(request), &ws->turn);
    uv_timer_init(http_loop(request), &ws->linger);
    ws->turn.data = ws->linger.data = ws;
    write_handshake(&ws->output, key, protocol);
    http_take_socket(request, on_socket, ws);
    return ws;
}

void websocket_send(websocket *socket, websocket_kind kind, span message)
{
    struct wslay_event_msg framed = {
        .opcode = kind == WEBSOCKET_TEXT ? WSLAY_TEXT_FRAME : WSLAY_BINARY_FRAME,
        .msg = (const uint8_t *)message.data,
        .msg_length = message.len,
    };
    if (socket->is_broken || wslay_event_queue_msg(socket->framing, &framed) < 0)
        return;
    wslay_event_send(socket->framing);
    socket->is_full |= socket->output.len >= HTTP_QUEUE_HIGH_WATER_BYTES;
    schedule_turn(socket);
}

bool websocket_full(const websocket *socket)
{
    return socket->is_full;
}

void websocket_pause(websocket *socket)
{
    socket->is_paused = true;
    update_poll(socket);
}

void websocket_resume(websocket *socket)
{
    socket->is_paused = false;
    update_poll(socket);
}

static void on_linger_over(uv_timer_t *linger)
{
    websocket *ws = linger->data;
    /* Until on_socket has been called, the server still holds this object. */
    if (ws->fd >= 0)
        destroy(ws);
}

void websocket_close(websocket *socket, websocket_status status, const char *reason)
{
    socket->state = WEBSOCKET_CLOSING;
    span text = span_head(span_of(reason), MAX_REASON_LEN);
    text.len = utf8_whole_len(text);
    if (wslay_event_queue_close(socket->framing, status, (const uint8_t *)text.data, text.len) == 0)
        wslay_event_send(socket->framing);
    uv_timer_start(&socket->linger, on_linger_over, HTTP_LINGER_MS, HTTP_LINGER_MS);
    schedule_turn(socket);
}
