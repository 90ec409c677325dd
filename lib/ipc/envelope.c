#include "ipc/envelope.h"

#include <endian.h>
#include <stdint.h>

envelope_outcome envelope_open(span bytes, size_t max_len, span *message, error *err)
{
    if (bytes.len < ENVELOPE_HEADER_LEN)
        return ENVELOPE_PARTIAL;
    uint32_t len;
    memcpy(&len, bytes.data + 1, sizeof len);
    len = be32toh(len);
    if (bytes.data[0] != ENVELOPE_MESSAGE) {
        error_set(err, ERR_INVALID,
                  "a streamed message must be in an uncompressed Connect envelope");
        return ENVELOPE_REFUSED;
    }
    if (len > max_len) {
        error_set(err, ERR_TOO_LARGE, "a message of %u bytes is past the limit of %zu", len,
                  max_len);
        return ENVELOPE_REFUSED;
    }
    *message = span_head(span_after(bytes, ENVELOPE_HEADER_LEN), len);
    return message->len == len ? ENVELOPE_WHOLE : ENVELOPE_PARTIAL;
}

void envelope_append(buffer *out, envelope_flag flag, span message)
{
    uint32_t len = htobe32((uint32_t)message.len);
    buffer_append(out, &(uint8_t){flag}, 1);
    buffer_append(out, &len, sizeof len);
    buffer_add(out, message);
}
