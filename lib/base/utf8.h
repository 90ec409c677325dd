/* Reading and cutting UTF-8 that may be damaged. What runs for each character is inline. */
#pragma once

#include "base/buffer.h"

#include <stdint.h>

enum { UTF8_REPLACEMENT = 0xFFFD, UTF8_MAX_LEN = 4 };

static inline size_t utf8_sequence_len(uint8_t lead)
{
    if (lead < 0xC2 || lead > 0xF4)
        return 1;
    if (lead < 0xE0)
        return 2;
    return lead < 0xF0 ? 3 : 4;
}

/* Decodes the first character of non-empty text and returns the bytes it took. An ill-formed
 * sequence gives UTF8_REPLACEMENT for its longest valid start, as Python's decoder does. */
static inline size_t utf8_decode(span text, uint32_t *character)
{
    const uint8_t *bytes = (const uint8_t *)text.data;
    uint8_t lead = bytes[0];
    size_t len = utf8_sequence_len(lead);
    *character = lead < 0x80 ? lead : UTF8_REPLACEMENT;
    /* The second byte's range rules out overlong forms, surrogates and values past U+10FFFF. */
    uint8_t least = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    uint8_t most = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    if (len == 1 || text.len == 1 || bytes[1] < least || bytes[1] > most)
        return 1;
    uint32_t value = (lead & (0x7FU >> len)) << 6 | (bytes[1] & 0x3FU);
    for (size_t i = 2; i < len; i++) {
        if (i == text.len || (bytes[i] & 0xC0) != 0x80)
            return i;
        value = value << 6 | (bytes[i] & 0x3FU);
    }
    *character = value;
    return len;
}

/* Writes a character and returns its length. A surrogate becomes UTF8_REPLACEMENT. */
static inline size_t utf8_encode(char bytes[UTF8_MAX_LEN], uint32_t character)
{
    static const uint8_t lead_bits[] = {0x00, 0xC0, 0xE0, 0xF0};
    if ((character >= 0xD800 && character <= 0xDFFF) || character > 0x10FFFF)
        character = UTF8_REPLACEMENT;
    size_t followers = (size_t)(character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    for (size_t i = followers; i > 0; i--, character >>= 6)
        bytes[i] = (char)(0x80 | (character & 0x3F));
    bytes[0] = (char)(lead_bits[followers] | character);
    return followers + 1;
}

void utf8_append(buffer *out, uint32_t character);

/* Appends text with each ill-formed sequence replaced. */
void utf8_repair(buffer *out, span text);

/* The length of text less a last character that is not all there yet. */
size_t utf8_whole_len(span text);

/* The text after the byte order mark with which some editors begin a file. */
span utf8_skip_bom(span text);
