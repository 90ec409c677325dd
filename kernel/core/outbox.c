#include "core/outbox.h"

enum { MAX_HELD_LEN = MESSAGE_MAX_JOINED_BYTES };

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

void outbox_release(outbox *box)
{
    buffer_release(&box->held);
    buffer_release(&box->joined.parent);
    buffer_release(&box->joined.contents);
}

static void hold(outbox *box, const char *type, uint64_t sequence, const message_parts *parts)
{
    put(&box->held, (span){type, strlen(type) + 1});
    put(&box->held, (span){(const char *)&sequence, sizeof sequence});
    put(&box->held, parts->parent);
    put(&box->held, parts->metadata);
    put(&box->held, parts->content);
}

static void hold_joined(outbox *box)
{
    if (box->joined.count == 0)
        return;
    message_parts parts = {
        .parent = buffer_span(&box->joined.parent),
        .metadata = box->joined.count > 1 ? SPAN(MESSAGE_JOINED_METADATA) : SPAN(""),
        .content = buffer_span(&box->joined.contents),
    };
    hold(box, "stream", box->joined.sequence, &parts);
    buffer_clear(&box->joined.parent);
    buffer_clear(&box->joined.contents);
    box->joined.count = 0;
}

static void send_held(outbox *box)
{
    hold_joined(box);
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

void outbox_flush(outbox *box)
{
    if (box->held.len == 0 && box->joined.count == 0)
        return;
    send_held(box);
    publisher_end_burst(&box->iopub);
}

static bool can_hold(const outbox *box, size_t len)
{
    return box->holding && box->held.len + box->joined.contents.len + len < MAX_HELD_LEN;
}

bool outbox_send(outbox *box, const char *type, uint64_t sequence, const message_parts *parts)
{
    if (parts->buffer_count > 0 || !can_hold(box, message_parts_len(parts))) {
        send_held(box);
        publisher_send(&box->iopub, type, sequence, parts);
        publisher_end_burst(&box->iopub);
        return false;
    }
    hold_joined(box);
    hold(box, type, sequence, parts);
    return true;
}

bool outbox_send_stream(outbox *box, uint64_t sequence, span parent, span content)
{
    if (!span_equal(parent, buffer_span(&box->joined.parent)))
        hold_joined(box);
    if (!can_hold(box, content.len))
        return outbox_send(box, "stream", sequence,
                           &(message_parts){.parent = parent, .content = content});
    if (box->joined.count++ == 0)
        buffer_add(&box->joined.parent, parent);
    else
        buffer_add_text(&box->joined.contents, "\n");
    buffer_add(&box->joined.contents, content);
    box->joined.sequence = sequence;
    return true;
}
