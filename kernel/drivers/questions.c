#include "drivers/questions.h"

#include "base/json_scan.h"
#include "base/json_text.h"
#include "base/source_text.h"
#include "base/utf8.h"

/* Jupyter counts a cursor's position in code points. */
static size_t count_characters(span text)
{
    size_t count = 0;
    for (uint32_t character; text.len > 0; count++)
        text = span_after(text, utf8_decode(text, &character));
    return count;
}

static span first_characters(span text, int64_t count)
{
    size_t len = 0;
    for (uint32_t character; count > 0 && len < text.len; count--)
        len += utf8_decode(span_after(text, len), &character);
    return span_head(text, len);
}

const char *question_read(const message *request, buffer *code)
{
    span content = message_get_parts(request)->content;
    AUTO_BUFFER buffer whole = {0};
    json_slice_decode(json_scan_member(content, "code"), &whole);
    if (message_is(request, "is_complete_request")) {
        source_text_add(code, buffer_span(&whole));
        return "is_complete";
    }
    if (!message_is(request, "complete_request"))
        return NULL;
    int64_t cursor = json_slice_integer(json_scan_member(content, "cursor_pos"), INT64_MAX);
    buffer_add(code, first_characters(buffer_span(&whole), cursor));
    return "complete";
}

static span take_line(span *rest)
{
    const char *end = memchr(rest->data, '\n', rest->len);
    span line = span_head(*rest, end ? (size_t)(end - rest->data) : rest->len);
    *rest = span_after(*rest, line.len + (end != NULL));
    return line;
}

static bool write_matches(span code, span answer, buffer *content)
{
    span typed = take_line(&answer);
    if (typed.len > code.len || !span_equal(span_after(code, code.len - typed.len), typed))
        return false;
    span before = span_head(code, code.len - typed.len);
    buffer_printf(content,
                  "{\"status\":\"ok\",\"metadata\":{},\"cursor_start\":%zu,\"cursor_end\":%zu,"
                  "\"matches\":[",
                  count_characters(before), count_characters(code));
    for (const char *comma = ""; answer.len > 0; comma = ",") {
        buffer_add_text(content, comma);
        json_text_quote(content, take_line(&answer));
    }
    buffer_add_text(content, "]}");
    return true;
}

bool question_write_reply(const message *request, span code, span answer, buffer *content)
{
    if (message_is(request, "complete_request"))
        return write_matches(code, answer, content);
    if (span_is(answer, "incomplete"))
        buffer_add_text(content, "{\"status\":\"incomplete\",\"indent\":\"\"}");
    else if (span_is(answer, "complete") || span_is(answer, "invalid"))
        buffer_printf(content, "{\"status\":\"%.*s\"}", SPAN_ARGS(answer));
    return content->len > 0;
}
