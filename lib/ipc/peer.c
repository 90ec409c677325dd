#include "ipc/peer.h"

#include "base/alloc.h"
#include "ipc/unix_socket.h"

enum { FIRST_READ = 4 * 1024, LARGEST_READ = 256 * 1024, LINGER_MS = 30 * 1000 };

enum { WIDE_BUFFER_LEN = 2 * 1024 * 1024 };

typedef enum { PEER_OPEN, PEER_BROKEN, PEER_FINISHING, PEER_FREED } peer_state;

struct peer {
    uv_poll_t poll;
    uv_timer_t timer; /* delivery after a resume, or the end of lingering */
    int open_handles;
    int socket;
    int events;
    peer_state state;
    bool paused;
    bool is_draining;
    bool write_failed;
    const peer_handlers *handlers;
    void *owner;
    buffer input;
    size_t read_size;
    fd_list received; /* arrived with input, not yet delivered */
    buffer output;
};

static void on_ready(uv_poll_t *poll, int status, int events);

static bool awaits_close(const peer *p)
{
    return p->state == PEER_OPEN && p->paused && p->handlers && p->handlers->drains_at_close;
}

static void watch(peer *p)
{
    if (p->state == PEER_FREED)
        return;
    int events = (p->state == PEER_OPEN && !p->paused ? UV_READABLE : 0) |
                 (p->output.len > 0 ? UV_WRITABLE : 0);
    if (awaits_close(p))
        events |= UV_DISCONNECT;
    if (events != p->events)
        uv_poll_start(&p->poll, events, on_ready);
    p->events = events;
}

peer *peer_new(uv_loop_t *loop, int socket, const peer_handlers *handlers, void *owner)
{
    peer *p = xalloc(sizeof *p);
    *p = (peer){.open_handles = 2,
                .socket = socket,
                .handlers = handlers,
                .owner = owner,
                .read_size = FIRST_READ};
    /* This fails only for a descriptor that is not a socket of our own. */
    if (uv_poll_init(loop, &p->poll, socket) < 0)
        abort();
    uv_timer_init(loop, &p->timer);
    p->poll.data = p->timer.data = p;
    watch(p);
    return p;
}

static void on_handle_closed(uv_handle_t *handle)
{
    peer *p = handle->data;
    if (--p->open_handles > 0)
        return;
    buffer_release(&p->input);
    buffer_release(&p->output);
    free(p);
}

void peer_free(peer *p)
{
    if (!p)
        return;
    p->state = PEER_FREED;
    uv_close((uv_handle_t *)&p->poll, on_handle_closed);
    uv_close((uv_handle_t *)&p->timer, on_handle_closed);
    fd_close(&p->socket);
    fd_list_close(&p->received);
}

static void on_linger_over(uv_timer_t *timer)
{
    peer_free(timer->data);
}

void peer_finish(peer *p)
{
    if (!p || p->output.len == 0) {
        peer_free(p);
        return;
    }
    p->state = PEER_FINISHING;
    uv_timer_start(&p->timer, on_linger_over, LINGER_MS, 0);
    watch(p);
}

void peer_set_handlers(peer *p, const peer_handlers *handlers, void *owner)
{
    p->handlers = handlers;
    p->owner = owner;
}

static void break_off(peer *p, const error *why)
{
    p->state = PEER_BROKEN;
    watch(p);
    p->handlers->on_close(p->owner, why);
}

static void deliver(peer *p)
{
    frame_header header;
    while (p->state == PEER_OPEN && !p->paused && p->input.len >= sizeof header) {
        memcpy(&header, p->input.data, sizeof header);
        size_t limit = p->handlers->max_frame_len ? p->handlers->max_frame_len : MIB;
        error err;
        if (!frame_header_check(&header, limit, &err)) {
            break_off(p, &err);
            return;
        }
        if (p->input.len - sizeof header < header.len)
            return;
        AUTO_FRAME frame f = {.kind = header.kind,
                              .payload = {p->input.data + sizeof header, header.len}};
        if (header.fd_count > 0)
            f.fds = TAKE_VALUE(p->received, (fd_list){0});
        p->handlers->on_frame(p->owner, &f);
        buffer_consume(&p->input, sizeof header + header.len);
    }
    if (p->input.len == 0)
        buffer_clear(&p->input);
}

/* One read per turn, so that a fast sender cannot keep the loop to itself. */
static void read_input(peer *p)
{
    deliver(p);
    if (p->state != PEER_OPEN || p->paused)
        return;
    ssize_t got = unix_socket_receive(p->socket, buffer_reserve(&p->input, p->read_size),
                                      p->read_size, p->handlers->accepts_fds ? &p->received : NULL);
    if (got > 0) {
        p->input.len += (size_t)got;
        if ((size_t)got == p->read_size && p->read_size < LARGEST_READ)
            p->read_size *= 4;
        deliver(p);
    } else if (got == 0 || errno != EAGAIN) {
        error err;
        error_set(&err, ERR_UNAVAILABLE, "the connection closed");
        break_off(p, &err);
    }
}

/* The bytes written. After a failure all are dropped, and reading reports the close. */
static size_t write_some(peer *p, span head, span body)
{
    ssize_t sent = p->write_failed ? -1 : unix_socket_send(p->socket, head, body, NULL);
    if (sent >= 0)
        return (size_t)sent;
    p->write_failed = p->write_failed || errno != EAGAIN;
    return p->write_failed ? head.len + body.len : 0;
}

static void write_output(peer *p)
{
    buffer_consume(&p->output, write_some(p, buffer_span(&p->output), SPAN("")));
    if (p->output.len > 0)
        return;
    buffer_clear(&p->output);
    if (p->state == PEER_FINISHING)
        peer_free(p);
    else if (p->state == PEER_OPEN && !p->write_failed && p->handlers->on_drain)
        p->handlers->on_drain(p->owner);
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    peer *p = poll->data;
    if (status < 0) {
        /* libuv stops watching at a socket error, though frames may still wait to be read. */
        p->events = 0;
        events = UV_READABLE | UV_WRITABLE | UV_DISCONNECT;
    }
    if ((events & UV_DISCONNECT) && awaits_close(p)) {
        p->is_draining = true;
        p->paused = false;
    }
    if ((events & UV_WRITABLE) && p->output.len > 0)
        write_output(p);
    if (events & UV_READABLE)
        read_input(p);
    watch(p);
}

static void queue_rest(peer *p, span head, span payload, size_t sent)
{
    buffer_add(&p->output, span_after(head, sent));
    buffer_add(&p->output, span_after(payload, sent > head.len ? sent - head.len : 0));
    watch(p);
}

static void send_parts(peer *p, span head, span body)
{
    if (p->state != PEER_FREED)
        queue_rest(p, head, body, p->output.len > 0 ? 0 : write_some(p, head, body));
}

void peer_send(peer *p, frame_kind kind, span payload)
{
    frame_header header = {(uint32_t)payload.len, kind, 0};
    send_parts(p, (span){(const char *)&header, sizeof header}, payload);
}

void peer_send_joined(peer *p, frame_kind kind, span first, span second)
{
    frame_header header = {(uint32_t)(first.len + second.len), kind, 0};
    AUTO_BUFFER buffer head = {0};
    buffer_append(&head, &header, sizeof header);
    buffer_add(&head, first);
    send_parts(p, buffer_span(&head), second);
}

static void add_frame(buffer *out, frame_kind kind, span payload)
{
    buffer_append(out, &(frame_header){(uint32_t)payload.len, kind, 0}, sizeof(frame_header));
    buffer_add(out, payload);
}

void peer_send_last(peer *p, span data)
{
    AUTO_BUFFER buffer frames = {0};
    if (data.len > 0)
        add_frame(&frames, FRAME_DATA, data);
    add_frame(&frames, FRAME_END, SPAN("{}"));
    send_parts(p, buffer_span(&frames), SPAN(""));
}

void peer_send_json(peer *p, frame_kind kind, const json_t *value)
{
    AUTO_BUFFER buffer text = {0};
    frame_encode_json(&text, value);
    peer_send(p, kind, buffer_span(&text));
}

void peer_send_error(peer *p, const error *failure)
{
    AUTO_BUFFER buffer text = {0};
    frame_encode_error(&text, failure);
    peer_send(p, FRAME_ERROR, buffer_span(&text));
}

bool peer_send_fds(peer *p, frame_kind kind, const json_t *value, const fd_list *fds, error *err)
{
    if (p->output.len > 0)
        return error_set(err, ERR_BUSY, "descriptors cannot wait behind queued frames");
    AUTO_BUFFER buffer text = {0};
    frame_encode_json(&text, value);
    frame_header header = {(uint32_t)text.len, kind, (uint16_t)fds->count};
    span head = {(const char *)&header, sizeof header};
    ssize_t sent = unix_socket_send(p->socket, head, buffer_span(&text), fds);
    if (sent < 0)
        return error_errno(err, errno, "send descriptors");
    queue_rest(p, head, buffer_span(&text), (size_t)sent);
    return true;
}

void peer_widen(peer *p)
{
    setsockopt(p->socket, SOL_SOCKET, SO_SNDBUF, &(int){WIDE_BUFFER_LEN}, sizeof(int));
}

int peer_socket(const peer *p)
{
    return p->socket;
}

size_t peer_pending(const peer *p)
{
    return p->output.len;
}

void peer_pause(peer *p)
{
    p->paused = !p->is_draining;
    watch(p);
}

static void on_resumed(uv_timer_t *timer)
{
    deliver(timer->data);
}

void peer_resume(peer *p)
{
    if (!p->paused || p->state != PEER_OPEN)
        return;
    p->paused = false;
    if (p->input.len > 0)
        uv_timer_start(&p->timer, on_resumed, 0, 0);
    watch(p);
}
