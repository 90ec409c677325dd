#include "base/utf8.h"

static size_t sequence_len(uint8_t lead)
{
    if (lead < 0xC2 || lead > 0xF4)
        return 1;
    if (lead < 0xE0)
        return 2;
    return lead < 0xF0 ? 3 : 4;
}

/* The second byte rules out overlong forms, surrogates and values past U+10FFFF. */
static bool may_follow(uint8_t lead, size_t index, uint8_t byte)
{
    if ((byte & 0xC0) != 0x80)
        return false;
    return index > 1 || !((lead == 0xE0 && byte < 0xA0) || (lead == 0xED && byte > 0x9F) ||
                          (lead == 0xF0 && byte < 0x90) || (lead == 0xF4 && byte > 0x8F));
}

size_t utf8_decode(span text, uint32_t *character)
{
    const uint8_t *bytes = (const uint8_t *)text.data;
    size_t len = sequence_len(bytes[0]);
    *character = bytes[0] < 0x80 ? bytes[0] : UTF8_REPLACEMENT;
    if (len == 1)
        return 1;
    uint32_t value = bytes[0] & (0x7FU >> len);
    for (size_t i = 1; i < len; i++) {
        if (i == text.len || !may_follow(bytes[0], i, bytes[i]))
            return i;
        value = value << 6 | (bytes[i] & 0x3FU);
    }
    *character = value;
    return len;
}

void utf8_append(buffer *out, uint32_t character)
{
    static const uint8_t lead_bits[] = {0x00, 0xC0, 0xE0, 0xF0};
    if ((character >= 0xD800 && character <= 0xDFFF) || character > 0x10FFFF)
        character = UTF8_REPLACEMENT;
    size_t followers = (size_t)(character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    char *bytes = buffer_reserve(out, followers + 1);
    for (size_t i = followers; i > 0; i--, character >>= 6)
        bytes[i] = (char)(0x80 | (character & 0x3F));
    bytes[0] = (char)(lead_bits[followers] | character);
    out->len += followers + 1;
}

void utf8_repair(buffer *out, span text)
{
    while (text.len > 0) {
        uint32_t character;
        text = span_after(text, utf8_decode(text, &character));
        utf8_append(out, character);
    }
}

size_t utf8_whole_len(span text)
{
    for (size_t back = 1; back <= 3 && back <= text.len; back++) {
        uint8_t byte = (uint8_t)text.data[text.len - back];
        if ((byte & 0xC0) != 0x80)
            return sequence_len(byte) > back ? text.len - back : text.len;
    }
    return text.len;
}
