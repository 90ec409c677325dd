#include "base/json_text.h"

#include "base/json_block.h"
#include "base/utf8.h"

/* Room is made for a piece at a time, as if each of its bytes became a \uXXXX. */
enum { PIECE_LEN = 4096, UNIT_LEN = 6 };

static inline char *put_unit(char *to, uint32_t unit)
{
    static const char hex[] = "0123456789abcdef";
    *to++ = '\\';
    *to++ = 'u';
    *to++ = hex[unit >> 12];
    *to++ = hex[unit >> 8 & 15];
    *to++ = hex[unit >> 4 & 15];
    *to++ = hex[unit & 15];
    return to;
}

static inline char *put_ascii(char *to, uint8_t byte)
{
    static const char letters[128] = {
        ['"'] = '"', ['\\'] = '\\', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't'};
    char letter = letters[byte];
    if (byte < ' ' && !letter)
        return put_unit(to, byte);
    /* Without a branch, which text full of quotes and line ends would keep mispredicting. */
    to[0] = (char)(letter ? '\\' : byte);
    to[1] = letter;
    return to + 1 + (letter != 0);
}

static inline char *put_units(char *to, uint32_t character)
{
    if (character < 0x10000)
        return put_unit(to, character);
    to = put_unit(to, 0xD800 + ((character - 0x10000) >> 10));
    return put_unit(to, 0xDC00 + (character & 0x3FF));
}

/* Returns the text that is left. */
static span escape_piece(buffer *out, span text, bool as_utf8)
{
    const char *at = text.data;
    const char *end = at + text.len;
    const char *piece_end = at + span_head(text, PIECE_LEN).len;
    char *to = buffer_reserve(out, (size_t)(piece_end - at + UTF8_MAX_LEN) * UNIT_LEN);
    while (at < piece_end) {
        for (; json_block_is_plain(at, piece_end); at += JSON_BLOCK_LEN)
            to = mempcpy(to, at, JSON_BLOCK_LEN);
        for (const char *block_end = json_block_end(at, piece_end); at < block_end;) {
            uint32_t character = (uint8_t)*at;
            if (character < 0x80) {
                to = put_ascii(to, (uint8_t)*at++);
                continue;
            }
            size_t len = utf8_decode((span){at, (size_t)(end - at)}, &character);
            if (!as_utf8 || character == UTF8_REPLACEMENT)
                to = put_units(to, character);
            else if (end - at >= UTF8_MAX_LEN) /* a copy of fixed length needs no call */
                to = (char *)memcpy(to, at, UTF8_MAX_LEN) + len;
            else
                to = mempcpy(to, at, len);
            at += len;
        }
    }
    out->len = (size_t)(to - out->data);
    return (span){at, (size_t)(end - at)};
}

static void escape(buffer *out, span text, bool as_utf8)
{
    while (text.len > 0)
        text = escape_piece(out, text, as_utf8);
}

static void quote(buffer *out, span text, bool as_utf8)
{
    buffer_append(out, "\"", 1);
    escape(out, text, as_utf8);
    buffer_append(out, "\"", 1);
}

void json_text_escape(buffer *out, span text)
{
    escape(out, text, false);
}

void json_text_quote(buffer *out, span text)
{
    quote(out, text, false);
}

void json_text_quote_utf8(buffer *out, span text)
{
    quote(out, text, true);
}
