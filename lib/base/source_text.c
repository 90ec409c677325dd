#include "base/source_text.h"

#include "base/utf8.h"

#include <ctype.h>

static bool opens_comment(span code, size_t at)
{
    span rest = span_after(code, at);
    return (at == 0 || isblank((unsigned char)code.data[at - 1])) &&
           (span_starts_with(rest, "#") || span_starts_with(rest, "//"));
}

/* The text from its first line end on. One in quotes does not count, but a quote in a comment is
 * only an apostrophe. */
static span first_line_end(span code)
{
    char quote = '\0';
    bool in_comment = false;
    size_t at = 0;
    for (; at < code.len; at++) {
        char byte = code.data[at];
        if (!quote && (byte == '\r' || byte == '\n'))
            break;
        if (in_comment)
            continue;
        if (byte == '\\' && quote != '\'' && at + 1 < code.len)
            at += !isspace((unsigned char)code.data[at + 1]);
        else if (quote)
            quote = (char)(byte == quote ? '\0' : quote);
        else if (byte == '"' || byte == '\'')
            quote = byte;
        else
            in_comment = opens_comment(code, at);
    }
    return span_after(code, at);
}

void source_text_add(buffer *out, span code)
{
    code = utf8_skip_bom(code);
    span ending = first_line_end(code);
    if (!span_starts_with(ending, "\r")) {
        buffer_add(out, code);
        return;
    }
    bool ends_at_cr = !span_starts_with(ending, "\r\n");
    char *to = buffer_reserve(out, code.len);
    for (size_t i = 0; i < code.len; i++) {
        if (!span_starts_with(span_after(code, i), "\r\n"))
            *to++ = (char)(ends_at_cr && code.data[i] == '\r' ? '\n' : code.data[i]);
    }
    out->len = (size_t)(to - out->data);
}
