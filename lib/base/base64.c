#include "base/base64.h"

#include <nettle/base64.h>
#include <sodium.h>

enum { VARIANT = sodium_base64_VARIANT_ORIGINAL };

/* libsodium's encoder runs in constant time, and is several times slower for it. */
void base64_encode(buffer *out, span bytes)
{
    size_t len = BASE64_ENCODE_RAW_LENGTH(bytes.len);
    base64_encode_raw(buffer_reserve(out, len), bytes.len, (const uint8_t *)bytes.data);
    out->len += len;
}

bool base64_decode(buffer *out, span text)
{
    size_t len;
    unsigned char *bytes = (unsigned char *)buffer_reserve(out, text.len + 1);
    if (sodium_base642bin(bytes, text.len, text.data, text.len, "\r\n", &len, NULL, VARIANT) != 0)
        return false;
    out->len += len;
    return true;
}
