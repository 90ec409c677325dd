/* An envelope that opens lies within its input, and is written back as the same bytes. */
#include "ipc/envelope.h"

#include <assert.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    span input = {(const char *)data, size}, message;
    if (envelope_open(input, KIB, &message, NULL) != ENVELOPE_WHOLE)
        return 0;
    AUTO_BUFFER buffer again = {0};
    envelope_append(&again, ENVELOPE_MESSAGE, message);
    assert(message.len <= KIB && span_equal(buffer_span(&again), span_head(input, again.len)));
    return 0;
}
