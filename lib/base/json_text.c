#include "base/json_text.h"

#include "base/utf8.h"

/* Sixteen bytes at a time. Signed, so that one comparison finds controls and non-ASCII. */
typedef signed char lanes __attribute__((vector_size(16)));

static bool any_lane(lanes found)
{
    uint64_t halves[2];
    memcpy(halves, &found, sizeof halves);
    return (halves[0] | halves[1]) != 0;
}

static lanes load(const char *bytes)
{
    lanes block;
    memcpy(&block, bytes, sizeof block);
    return block;
}

size_t json_text_plain_len(span text)
{
    size_t len = 0;
    for (; text.len - len >= sizeof(lanes); len += sizeof(lanes)) {
        lanes block = load(text.data + len);
        if (any_lane((block < ' ') | (block == '"') | (block == '\\')))
            break;
    }
    while (len < text.len && (signed char)text.data[len] >= ' ' && text.data[len] != '"' &&
           text.data[len] != '\\')
        len++;
    return len;
}

static void add_unit(buffer *out, uint32_t unit)
{
    static const char hex[] = "0123456789abcdef";
    char escape[] = {'\\',          'u', hex[unit >> 12], hex[unit >> 8 & 15], hex[unit >> 4 & 15],
                     hex[unit & 15]};
    buffer_append(out, escape, sizeof escape);
}

static void add_escaped(buffer *out, uint32_t character)
{
    static const char letters[128] = {
        ['"'] = '"', ['\\'] = '\\', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't'};
    if (character < sizeof letters && letters[character]) {
        buffer_append(out, (char[]){'\\', letters[character]}, 2);
    } else if (character < 0x10000) {
        add_unit(out, character);
    } else {
        add_unit(out, 0xD800 + ((character - 0x10000) >> 10));
        add_unit(out, 0xDC00 + (character & 0x3FF));
    }
}

void json_text_escape(buffer *out, span text)
{
    while (text.len > 0) {
        size_t taken = json_text_plain_len(text);
        buffer_append(out, text.data, taken);
        if (taken < text.len) {
            uint32_t character;
            taken += utf8_decode(span_after(text, taken), &character);
            add_escaped(out, character);
        }
        text = span_after(text, taken);
    }
}

void json_text_quote(buffer *out, span text)
{
    buffer_append(out, "\"", 1);
    json_text_escape(out, text);
    buffer_append(out, "\"", 1);
}
