#include "server/mcp/transcript.h"

#include "base/base64.h"
#include "base/utf8.h"

#include <inttypes.h>
#include <stdarg.h>

enum { SHOWN_END_BYTES = 6000, SHOWN_START_BYTES = TRANSCRIPT_SHOWN_BYTES - SHOWN_END_BYTES };
#define KEPT_BYTES (16 * MIB)

void transcript_release(transcript *t)
{
    buffer_release(&t->start);
    buffer_release(&t->end);
    json_decref(t->images);
    *t = (transcript){0};
}

void transcript_add(transcript *t, span text)
{
    t->total_len += text.len;
    buffer_add(&t->start, span_head(text, KEPT_BYTES - t->start.len));
    buffer_add(&t->end,
               span_after(text, text.len > SHOWN_END_BYTES ? text.len - SHOWN_END_BYTES : 0));
    if (t->end.len > SHOWN_END_BYTES)
        buffer_consume(&t->end, t->end.len - SHOWN_END_BYTES);
}

static void end_line(transcript *t)
{
    if (t->end.len > 0 && t->end.data[t->end.len - 1] != '\n')
        transcript_add(t, SPAN("\n"));
}

void transcript_add_line(transcript *t, span text)
{
    end_line(t);
    transcript_add(t, text);
    end_line(t);
}

void transcript_note(transcript *t, const char *format, ...)
{
    char text[2 * ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    transcript_add_line(t, span_of(text));
}

void transcript_add_image(transcript *t, const char *mime_type, span bytes)
{
    if (bytes.len > TRANSCRIPT_MAX_IMAGE_BYTES) {
        transcript_note(t, "[an image of over %zu MiB was left out]",
                        TRANSCRIPT_MAX_IMAGE_BYTES / MIB);
        return;
    }
    if (json_array_size(t->images) == TRANSCRIPT_MAX_IMAGES) {
        transcript_note(t, "[an image was left out: a call shows at most %d]",
                        TRANSCRIPT_MAX_IMAGES);
        return;
    }
    AUTO_BUFFER buffer text = {0};
    base64_encode(&text, bytes);
    if (!t->images)
        t->images = json_array();
    json_array_append_new(t->images, json_pack("{s:s, s:s, s:s}", "type", "image", "mimeType",
                                               mime_type, "data", buffer_string(&text)));
    transcript_note(t, "[image %zu]", json_array_size(t->images));
}

bool transcript_is_long(const transcript *t)
{
    return t->total_len > TRANSCRIPT_SHOWN_BYTES;
}

static void write_abridged(const transcript *t, const char *saved_path, buffer *out)
{
    span start = span_head(buffer_span(&t->start), SHOWN_START_BYTES);
    start.len = utf8_whole_len(start);
    span end = buffer_span(&t->end);
    for (int skipped = 0; skipped < 3 && (end.data[0] & 0xC0) == 0x80; skipped++)
        end = span_after(end, 1);

    buffer_add(out, start);
    buffer_printf(out, "\n[%" PRIu64 " bytes left out.", t->total_len - start.len - end.len);
    if (saved_path)
        buffer_printf(out, " %s in %s: search it, or use read_file from offset %zu.",
                      t->total_len > t->start.len ? "The first 16 MiB are" : "All the output is",
                      saved_path, start.len);
    buffer_add_text(out, "]\n");
    buffer_add(out, end);
}

json_t *transcript_content(const transcript *t, const char *saved_path)
{
    AUTO_BUFFER buffer text = {0};
    if (transcript_is_long(t))
        write_abridged(t, saved_path, &text);
    else
        buffer_add(&text, t->total_len ? buffer_span(&t->start) : SPAN("[no output]"));
    json_t *content =
        json_pack("[{s:s, s:o}]", "type", "text", "text", json_from_text(buffer_span(&text)));
    json_array_extend(content, t->images);
    return content;
}
