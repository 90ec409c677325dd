#include "base/id.h"

#include <sodium.h>
#include <string.h>
#include <uuid/uuid.h>

static const char HEX_DIGITS[] = "0123456789abcdef";

char *id_uuid(char text[ID_UUID_SIZE])
{
    /* uuid_generate_random reseeds the C library's generator on every call, at many times the
     * cost, and inside a kernel that generator belongs to the user. */
    uuid_t bytes;
    randombytes_buf(bytes, sizeof bytes);
    bytes[6] = (bytes[6] & 0x0F) | 0x40;
    bytes[8] = (bytes[8] & 0x3F) | 0x80;
    uuid_unparse_lower(bytes, text);
    return text;
}

char *id_random_hex(char *text, size_t size)
{
    randombytes_buf(text, size - 1);
    for (size_t i = 0; i + 1 < size; i++)
        text[i] = HEX_DIGITS[text[i] & 15];
    text[size - 1] = '\0';
    return text;
}

bool id_is_hex(const char *text, size_t len)
{
    return text && strspn(text, HEX_DIGITS) == len && !text[len];
}
