#include "ipc/file_name.h"

#include "base/utf8.h"

enum { ESCAPE_BASE = 0xEF00, FIRST_ESCAPE = 0xEF80, LAST_ESCAPE = 0xEFFF };

static bool is_escape(uint32_t character)
{
    return character >= FIRST_ESCAPE && character <= LAST_ESCAPE;
}

void file_name_escape(buffer *out, span name)
{
    while (name.len > 0) {
        uint32_t character;
        span bytes = span_head(name, utf8_decode(name, &character));
        if (is_escape(character) || (character == UTF8_REPLACEMENT && !span_is(bytes, "\uFFFD"))) {
            for (size_t i = 0; i < bytes.len; i++)
                utf8_append(out, ESCAPE_BASE + (uint8_t)bytes.data[i]);
        } else {
            buffer_add(out, bytes);
        }
        name = span_after(name, bytes.len);
    }
}

void file_name_unescape(buffer *out, span text)
{
    while (text.len > 0) {
        uint32_t character;
        size_t len = utf8_decode(text, &character);
        if (is_escape(character))
            buffer_append(out, &(uint8_t){(uint8_t)(character - ESCAPE_BASE)}, 1);
        else
            buffer_add(out, span_head(text, len));
        text = span_after(text, len);
    }
}
