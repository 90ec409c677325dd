#include "init/commands/history.h"

/* Precedes the bytes of each piece. */
typedef struct {
    output_channel channel;
    uint32_t len;
} piece;

void history_add(history *h, output_channel channel, span bytes)
{
    buffer_append(&h->pieces, &(piece){channel, (uint32_t)bytes.len}, sizeof(piece));
    buffer_add(&h->pieces, bytes);
    h->end += (int64_t)bytes.len;
}

void history_pass(history *h, size_t len)
{
    buffer_release(&h->pieces);
    h->start = h->end += (int64_t)len;
}

bool history_next(history_cursor *cursor, output_channel *channel, span *bytes)
{
    if (cursor->pieces.len == 0)
        return false;
    piece next;
    memcpy(&next, cursor->pieces.data, sizeof next);
    *channel = next.channel;
    *bytes = span_head(span_after(cursor->pieces, sizeof next), next.len);
    cursor->pieces = span_after(cursor->pieces, sizeof next + next.len);
    cursor->position += next.len;
    return true;
}

history_cursor history_seek(const history *h, int64_t from, size_t max_len)
{
    history_cursor cursor = {buffer_span(&h->pieces), h->start};
    while ((cursor.position < from || cursor.pieces.len > max_len) &&
           history_next(&cursor, &(output_channel){0}, &(span){0})) {
    }
    return cursor;
}

void history_trim(history *h, int64_t from, size_t max_len)
{
    history_cursor kept = history_seek(h, from, max_len);
    h->start = kept.position;
    if (kept.pieces.len == 0)
        buffer_release(&h->pieces);
    else
        buffer_consume(&h->pieces, h->pieces.len - kept.pieces.len);
}
