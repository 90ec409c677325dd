/* Whatever reads as a routed message is written back as the same bytes. */
#include "jupyter/routed.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    span bytes = {(const char *)data, size};
    channel_kind kind;
    message_parts parts;
    AUTO_FREE span *pieces = routed_read(bytes, &kind, &parts, NULL);
    if (!pieces)
        return 0;
    AUTO_BUFFER buffer again = {0};
    routed_write_head(kind, &parts, &again);
    buffer_add(&again, parts.content);
    assert(span_equal(buffer_span(&again), bytes));
    return 0;
}
