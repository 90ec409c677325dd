#include "base/base64.h"

#include <sodium.h>

enum { VARIANT = sodium_base64_VARIANT_ORIGINAL };

void base64_encode(buffer *out, span bytes)
{
    size_t size = sodium_base64_encoded_len(bytes.len, VARIANT);
    sodium_bin2base64(buffer_reserve(out, size), size, (const unsigned char *)bytes.data, bytes.len,
                      VARIANT);
    out->len += size - 1;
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
