#include "base/utf8.h"

void utf8_append(buffer *out, uint32_t character)
{
    size_t len = utf8_encode(buffer_reserve(out, UTF8_MAX_LEN), character);
    out->len += len;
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
            return utf8_sequence_len(byte) > back ? text.len - back : text.len;
    }
    return text.len;
}

span utf8_skip_bom(span text)
{
    static const char mark[] = "\xEF\xBB\xBF";
    return span_starts_with(text, mark) ? span_after(text, strlen(mark)) : text;
}
