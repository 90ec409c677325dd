#include "base/base64.h"

#include <nettle/base64.h>

void base64_encode(buffer *out, span bytes)
{
    size_t len = BASE64_ENCODE_RAW_LENGTH(bytes.len);
    base64_encode_raw(buffer_reserve(out, len + 1), bytes.len, (const uint8_t *)bytes.data);
    out->len += len;
}

bool base64_decode(buffer *out, span text)
{
    size_t len;
    uint8_t *bytes = (uint8_t *)buffer_reserve(out, BASE64_DECODE_LENGTH(text.len) + 1);
    struct base64_decode_ctx decoder;
    base64_decode_init(&decoder);
    if (!base64_decode_update(&decoder, &len, bytes, text.len, text.data) ||
        !base64_decode_final(&decoder))
        return false;
    out->len += len;
    return true;
}
