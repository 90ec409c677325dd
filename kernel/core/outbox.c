#include "core/outbox.h"

enum { MAX_HELD_LEN = 32 * 1024 };

static void put(buffer *held, span bytes)
{
    buffer_append(held, &bytes.len, sizeof bytes.len);
    buffer_add(held, bytes);
}

static span take(span *rest)
{
    size_t len;
    memcpy(&len, rest->data, sizeof len);
    span bytes = {rest->data + sizeof len, len};
    *rest = span_after(*rest, sizeof len + len);
    return bytes;
}

void outbox_flush(outbox *box)
{
    for (span rest = buffer_span(&box->held); rest.len > 0;) {
        const char *type = take(&rest).data;
        uint64_t sequence;
        memcpy(&sequence, take(&rest).data, sizeof sequence);
        message_parts parts = {0};
        parts.parent = take(&rest);
        parts.metadata = take(&rest);
        parts.content = take(&rest);
        publisher_send(&box->iopub, type, sequence, &parts);
    }
    buffer_clear(&box->held);
}

bool outbox_send(outbox *box, const char *type, uint64_t sequence, const message_parts *parts)
{
    if (!box->holding || parts->buffer_count > 0 ||
        box->held.len + message_parts_len(parts) > MAX_HELD_LEN) {
        outbox_flush(box);
        publisher_send(&box->iopub, type, sequence, parts);
        return false;
    }
    put(&box->held, (span){type, strlen(type) + 1});
    put(&box->held, (span){(const char *)&sequence, sizeof sequence});
    put(&box->held, parts->parent);
    put(&box->held, parts->metadata);
    put(&box->held, parts->content);
    return true;
}
