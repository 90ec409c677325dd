#include "ipc/frame.h"

#include "base/utf8.h"
#include "ipc/unix_socket.h"

void frame_release(frame *f)
{
    fd_list_close(&f->fds);
    buffer_release(&f->storage);
}

bool frame_header_check(const frame_header *header, size_t max_len, error *err)
{
    if (header->kind < FRAME_JSON || header->kind > FRAME_ERROR ||
        header->fd_count > PROCESS_MAX_FDS)
        return error_set(err, ERR_INVALID, "a frame has a malformed header");
    if (header->len > max_len)
        return error_set(err, ERR_TOO_LARGE, "a frame of %u bytes is past the limit of %zu",
                         header->len, max_len);
    return true;
}

void frame_encode_json(buffer *out, const json_t *value)
{
    if (value)
        json_write(out, value);
    else
        buffer_add_text(out, "{}");
}

void frame_encode_error(buffer *out, const error *failure)
{
    buffer_append(out, &(uint8_t){(uint8_t)failure->code}, 1);
    buffer_add_text(out, failure->message);
}

bool frame_error(const frame *f, error *err)
{
    uint8_t code = f->payload.len > 0 ? (uint8_t)f->payload.data[0] : ERR_NONE;
    AUTO_BUFFER buffer text = {0};
    utf8_repair(&text, span_head(span_after(f->payload, 1), ERROR_MESSAGE_SIZE));
    text.len = utf8_whole_len(span_head(buffer_span(&text), ERROR_MESSAGE_SIZE - 1));
    return error_set(err, code > ERR_NONE && code < ERR_CODE_COUNT ? code : ERR_INTERNAL, "%s",
                     buffer_string(&text));
}

json_t *frame_json(const frame *f, error *err)
{
    if (f->kind != FRAME_ERROR)
        return json_parse_object(f->payload, err);
    frame_error(f, err);
    return NULL;
}

bool frame_send(int socket, frame_kind kind, span payload, const fd_list *fds, error *err)
{
    frame_header header = {(uint32_t)payload.len, kind, fds ? (uint16_t)fds->count : 0};
    span head = {(const char *)&header, sizeof header};
    while (head.len + payload.len > 0) {
        ssize_t sent = unix_socket_send(socket, head, payload, TAKE(fds));
        if (sent < 0)
            return error_errno(err, errno, "send a frame");
        payload = span_after(payload, (size_t)sent > head.len ? (size_t)sent - head.len : 0);
        head = span_after(head, (size_t)sent);
    }
    return true;
}

bool frame_send_json(int socket, frame_kind kind, const json_t *value, const fd_list *fds,
                     error *err)
{
    AUTO_BUFFER buffer text = {0};
    frame_encode_json(&text, value);
    return frame_send(socket, kind, buffer_span(&text), fds, err);
}

bool frame_send_error(int socket, const error *failure)
{
    AUTO_BUFFER buffer text = {0};
    frame_encode_error(&text, failure);
    return frame_send(socket, FRAME_ERROR, buffer_span(&text), NULL, NULL);
}

static bool receive_exactly(int socket, char *into, size_t len, fd_list *fds, error *err)
{
    for (size_t have = 0; have < len;) {
        ssize_t got = unix_socket_receive(socket, into + have, len - have, fds);
        if (got < 0)
            return error_errno(err, errno, "receive a frame");
        if (got == 0)
            return error_set(err, ERR_UNAVAILABLE, "the connection closed");
        have += (size_t)got;
    }
    return true;
}

bool frame_receive(int socket, size_t max_len, frame *f, error *err)
{
    fd_list_close(&f->fds);
    frame_header header;
    if (!receive_exactly(socket, (char *)&header, sizeof header, &f->fds, err) ||
        !frame_header_check(&header, max_len, err))
        return false;
    char *payload = buffer_reserve(&f->storage, header.len);
    f->kind = header.kind;
    f->payload = (span){payload, header.len};
    return receive_exactly(socket, payload, header.len, &f->fds, err);
}

json_t *frame_receive_json(int socket, size_t max_len, fd_list *fds, error *err)
{
    AUTO_FRAME frame f = {0};
    json_t *value = frame_receive(socket, max_len, &f, err) ? frame_json(&f, err) : NULL;
    if (value && fds)
        *fds = TAKE_VALUE(f.fds, (fd_list){0});
    return value;
}

void frame_refuse(int socket, const error *failure)
{
    enum { LONGEST_CALL_BYTES = 64 * MIB };
    AUTO_FRAME frame call = {0};
    if (frame_receive(socket, LONGEST_CALL_BYTES, &call, NULL))
        frame_send_error(socket, failure);
}
