/* An interpreter's events are the same however their bytes are cut into reads. */
#include "drivers/event_reader.h"

#include <assert.h>
#include <stdint.h>

static void read_events(span bytes, size_t read_len, buffer *seen)
{
    event_reader reader = {0};
    for (bool ok = true; ok && bytes.len > 0; bytes = span_after(bytes, read_len)) {
        buffer_add(&reader.input, span_head(bytes, read_len));
        event next;
        while ((ok = event_reader_next(&reader, &next, NULL)) && next.kind != EVENT_NONE) {
            buffer_printf(seen, "%d", next.kind);
            for (size_t i = 0; i < EVENT_MAX_FIELDS && next.fields[i].data; i++)
                buffer_printf(seen, "[%.*s]", SPAN_ARGS(next.fields[i]));
        }
    }
    buffer_release(&reader.input);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER buffer whole = {0};
    AUTO_BUFFER buffer in_pieces = {0};
    span bytes = {(const char *)data, size};
    read_events(bytes, size, &whole);
    read_events(bytes, 1 + size % 7, &in_pieces);
    assert(span_equal(buffer_span(&whole), buffer_span(&in_pieces)));
    return 0;
}
