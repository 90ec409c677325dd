#include "supervisor/log/failure.h"

#include "base/json_scan.h"
#include "base/utf8.h"

enum { MAX_NAME_BYTES = 256, MAX_TEXT_BYTES = 1024 * 1024, ESCAPE = 0x1B };

/* The length of the terminal control sequence that starts text. */
static size_t control_sequence_len(span text)
{
    if (!span_starts_with(text, "\x1B["))
        return 1;
    size_t len = 2;
    while (len < text.len && text.data[len] >= 0x20 && text.data[len] < 0x40)
        len++;
    return len + (len < text.len && text.data[len] >= 0x40);
}

static void add_without_colour(buffer *out, json_slice string)
{
    AUTO_BUFFER buffer decoded = {0};
    json_slice_decode(string, &decoded);
    for (span text = buffer_span(&decoded); text.len > 0;) {
        const char *escape = memchr(text.data, ESCAPE, text.len);
        span plain = escape ? span_head(text, (size_t)(escape - text.data)) : text;
        buffer_add(out, plain);
        text = span_after(text, plain.len);
        text = span_after(text, control_sequence_len(text));
    }
}

/* Keeps both ends, as the cause is at the end of a traceback. */
static void shorten(buffer *text)
{
    if (text->len <= MAX_TEXT_BYTES)
        return;
    span whole = buffer_span(text);
    size_t head_len = utf8_whole_len(span_head(whole, MAX_TEXT_BYTES / 2));
    size_t tail_start = utf8_whole_len(span_head(whole, whole.len - MAX_TEXT_BYTES / 2));
    buffer shortened = {0};
    buffer_add(&shortened, span_head(whole, head_len));
    buffer_printf(&shortened, "\n[cellbridge: %zu bytes left out]\n", tail_start - head_len);
    buffer_add(&shortened, span_after(whole, tail_start));
    buffer_release(text);
    *text = shortened;
}

static void add_lines(buffer *out, json_slice lines)
{
    json_scan scan = json_scan_begin(lines.text);
    if (!json_scan_enter(&scan, '[')) {
        add_without_colour(out, lines);
        return;
    }
    for (json_slice line; json_scan_next_item(&scan) && json_scan_value(&scan, &line);) {
        if (out->len > 0 && out->data[out->len - 1] != '\n')
            buffer_add_text(out, "\n");
        add_without_colour(out, line);
    }
}

void failure_read(failure *f, span content)
{
    failure_release(f);
    AUTO_BUFFER buffer name = {0};
    add_without_colour(&name, json_scan_member(content, "ename"));
    span short_name = span_head(span_of(buffer_string(&name)), MAX_NAME_BYTES);
    buffer_add(&f->name, short_name.len > 0 ? short_name : SPAN("Error"));
    add_without_colour(&f->value, json_scan_member(content, "evalue"));
    add_lines(&f->traceback, json_scan_member(content, "traceback"));
    shorten(&f->value);
    shorten(&f->traceback);
}

void failure_release(failure *f)
{
    buffer_release(&f->name);
    buffer_release(&f->value);
    buffer_release(&f->traceback);
}
