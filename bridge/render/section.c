#include "render/section.h"

#include <inttypes.h>
#include <sys/param.h>

#define END_BYTES MIB

/* Room for a marker that names no file, and for the words around a file's name. */
enum { MARKER_LEN = 36, ADVICE_LEN = 100 };

void section_release(section *s)
{
    buffer_release(&s->start);
    buffer_release(&s->end);
    s->characters_between = 0;
}

static bool starts_character(char byte)
{
    return (byte & 0xC0) != 0x80;
}

static size_t measure(span text, bool counts_bytes)
{
    size_t count = 0;
    for (size_t i = 0; !counts_bytes && i < text.len; i++)
        count += starts_character(text.data[i]);
    return counts_bytes ? text.len : count;
}

void section_add(section *s, span text)
{
    span kept = span_head(text, SECTION_KEPT_BYTES - MIN(s->start.len, SECTION_KEPT_BYTES));
    buffer_add(&s->start, kept);
    buffer_add(&s->end, span_after(text, kept.len));
    if (s->end.len > END_BYTES) {
        span dropped = span_head(buffer_span(&s->end), s->end.len - END_BYTES);
        s->characters_between += measure(dropped, false);
        buffer_consume(&s->end, dropped.len);
    }
}

void section_end_line(section *s)
{
    const buffer *last = s->end.len > 0 ? &s->end : &s->start;
    if (last->len > 0 && last->data[last->len - 1] != '\n')
        section_add(s, SPAN("\n"));
}

/* The bytes of as many whole characters as fit, from the start or from the end. */
static size_t fitting_len(span text, size_t room, bool counts_bytes, bool from_end)
{
    if (room >= text.len)
        return text.len;
    size_t fitting = 0;
    for (size_t len = 1, characters = 1; len <= text.len; len++) {
        if ((counts_bytes ? len : characters) > room)
            break;
        if (len == text.len || starts_character(text.data[from_end ? text.len - len : len])) {
            fitting = len;
            characters++;
        }
    }
    return fitting;
}

/* `offset` is where the section begins in the saved file. */
static void add_abridged(const section *s, section_limit limit, size_t offset, buffer *out)
{
    size_t marker_len = MARKER_LEN + (limit.saved_path ? ADVICE_LEN + strlen(limit.saved_path) : 0);
    size_t room = limit.most - MIN(limit.most, marker_len);
    AUTO_BUFFER buffer joined = {0};
    span first = buffer_span(&s->start);
    if (s->end.len > 0 && s->characters_between == 0) {
        buffer_add(&joined, first);
        buffer_add(&joined, buffer_span(&s->end));
        first = buffer_span(&joined);
    }
    span last = s->characters_between > 0 ? buffer_span(&s->end) : first;
    span head = span_head(first, fitting_len(first, room / 2, limit.counts_bytes, false));
    span tail =
        span_after(last, last.len - fitting_len(last, room - room / 2, limit.counts_bytes, true));
    uint64_t left_out = measure(buffer_span(&s->start), false) + s->characters_between +
                        measure(buffer_span(&s->end), false) - measure(head, false) -
                        measure(tail, false);

    buffer_add(out, head);
    buffer_printf(out, "\n[%" PRIu64 " characters left out", left_out);
    if (limit.saved_path)
        buffer_printf(out, ". %s in %s: search it, or use read_file from offset %zu.",
                      s->characters_between > 0 ? "The first 16 MiB are" : "All the output is",
                      limit.saved_path, offset + head.len);
    buffer_add_text(out, "]\n");
    buffer_add(out, tail);
}

/* The most that any one may take, if each shorter one is to be whole. */
static size_t fair_share(const size_t *sizes, size_t count, size_t room)
{
    for (size_t share = room / SECTION_MAX_JOINED;;) {
        size_t left = room, longer = 0;
        for (size_t i = 0; i < count; i++) {
            longer += sizes[i] > share;
            left -= sizes[i] > share ? 0 : sizes[i];
        }
        if (longer == 0 || left / longer == share)
            return share;
        share = left / longer;
    }
}

void section_join(const section *sections, size_t count, section_limit limit, buffer *out)
{
    size_t sizes[SECTION_MAX_JOINED] = {0};
    for (size_t i = 0; i < count; i++) {
        const section *s = &sections[i];
        sizes[i] = measure(buffer_span(&s->start), limit.counts_bytes) +
                   measure(buffer_span(&s->end), limit.counts_bytes) + s->characters_between;
    }
    limit.most = fair_share(sizes, count, limit.most);
    for (size_t i = 0, offset = 0; i < count; i++) {
        const section *s = &sections[i];
        if (sizes[i] > limit.most || s->characters_between > 0) {
            add_abridged(s, limit, offset, out);
        } else {
            buffer_add(out, buffer_span(&s->start));
            buffer_add(out, buffer_span(&s->end));
        }
        offset += s->start.len + s->end.len;
    }
}
