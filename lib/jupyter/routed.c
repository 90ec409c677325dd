#include "jupyter/routed.h"

#include "base/alloc.h"

enum { HEADER, PARENT, METADATA, FIRST_BUFFER };

typedef struct {
    uint32_t kind;
    uint32_t route_count;
    uint32_t buffer_count;
} counts;

static span piece_at(const message_parts *parts, size_t index)
{
    if (index < parts->route_count)
        return parts->routes[index];
    index -= parts->route_count;
    const span fixed[FIRST_BUFFER] = {parts->header, parts->parent, parts->metadata};
    return index < FIRST_BUFFER ? fixed[index] : parts->buffers[index - FIRST_BUFFER];
}

void routed_write_head(channel_kind kind, const message_parts *parts, buffer *out)
{
    counts head = {kind, (uint32_t)parts->route_count, (uint32_t)parts->buffer_count};
    buffer_append(out, &head, sizeof head);
    size_t count = parts->route_count + FIRST_BUFFER + parts->buffer_count;
    for (size_t i = 0; i < count; i++)
        buffer_append(out, &(uint32_t){(uint32_t)piece_at(parts, i).len}, sizeof(uint32_t));
    for (size_t i = 0; i < count; i++)
        buffer_add(out, piece_at(parts, i));
}

static span *refuse(error *err)
{
    error_format(err, ERR_INVALID, "the message's counts or lengths are wrong");
    return NULL;
}

span *routed_read(span bytes, channel_kind *kind, message_parts *parts, error *err)
{
    counts head;
    span table;
    if (!span_take(&bytes, sizeof head, &table))
        return refuse(err);
    memcpy(&head, table.data, sizeof head);
    size_t count = (size_t)head.route_count + FIRST_BUFFER + head.buffer_count;
    if (head.kind >= CHANNEL_HEARTBEAT || head.route_count > MESSAGE_MAX_ROUTES ||
        head.buffer_count > MESSAGE_MAX_BUFFERS ||
        !span_take(&bytes, count * sizeof(uint32_t), &table))
        return refuse(err);
    AUTO_FREE span *pieces = xalloc(count * sizeof *pieces);
    for (size_t i = 0; i < count; i++) {
        uint32_t len;
        memcpy(&len, table.data + i * sizeof len, sizeof len);
        if (!span_take(&bytes, len, &pieces[i]))
            return refuse(err);
    }
    const span *body = pieces + head.route_count;
    *kind = head.kind;
    *parts = (message_parts){.routes = pieces,
                             .route_count = head.route_count,
                             .header = body[HEADER],
                             .parent = body[PARENT],
                             .metadata = body[METADATA],
                             .content = bytes,
                             .buffers = body + FIRST_BUFFER,
                             .buffer_count = head.buffer_count};
    return TAKE(pieces);
}
