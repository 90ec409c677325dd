#include "render/outputs.h"

#include "base/alloc.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    MAX_MARKS = 2048,
    MAX_DISPLAYS = 256,
    INDEX_SLOTS = 4 * MAX_MARKS,
    MAX_PROBES = 8,
    /* A shorter line is more likely data or a rule than a warning. */
    MIN_WARNING_BYTES = 12,
    MAX_WARNING_BYTES = 4096,
    /* A run of equal lines is written out until it is this long, and counted from there on. */
    SHOWN_RUN_BYTES = 200,
};

/* A place in the text where something is put in at the end: a display, or else the count of the
 * line that ends there. */
typedef struct {
    size_t offset;
    size_t line_len;
    uint64_t count;
    buffer display_id;
    buffer display;
} mark;

struct outputs {
    screen *screen;
    section text;
    mark *marks; /* by offset */
    size_t mark_count;
    size_t display_count;
    size_t display_bytes;
    uint16_t *index; /* a hash table of warnings: each one's place in `marks`, plus one */
    size_t echo;     /* after a repeated warning: the offset of what followed it the first time */
    bool is_in_traceback;
    buffer last_line;
    size_t run_bytes;
    uint64_t run_left_out;
};

static mark *add_mark(outputs *o, size_t line_len)
{
    if (o->mark_count % 16 == 0)
        o->marks = xrealloc(o->marks, (o->mark_count + 16) * sizeof *o->marks);
    o->marks[o->mark_count] = (mark){o->text.start.len, line_len, .count = 1};
    return &o->marks[o->mark_count++];
}

static span text_at(const outputs *o, size_t offset, size_t len)
{
    return span_head(span_after(buffer_span(&o->text.start), offset), len);
}

/* The slot that holds the line, or a free one for it, or NULL. */
static uint16_t *find_slot(outputs *o, span line)
{
    if (!o->index)
        o->index = xalloc(INDEX_SLOTS * sizeof *o->index);
    uint64_t hash = 0;
    for (size_t i = 0; i < line.len; i++)
        hash = (hash ^ (uint8_t)line.data[i]) * 0x100000001B3;
    for (size_t probe = 0; probe < MAX_PROBES; probe++) {
        uint16_t *slot = &o->index[(hash + probe) % INDEX_SLOTS];
        const mark *m = *slot ? &o->marks[*slot - 1] : NULL;
        if (!m || span_equal(text_at(o, m->offset - m->line_len, m->line_len), line))
            return slot;
    }
    return NULL;
}

static void end_run(outputs *o)
{
    if (o->run_left_out > 0) {
        AUTO_FREE char *note =
            xasprintf("[the same line, %" PRIu64 " more times]\n", o->run_left_out);
        section_add(&o->text, o->run_left_out > 1 ? span_of(note) : buffer_span(&o->last_line));
    }
    o->run_left_out = o->run_bytes = o->last_line.len = 0;
}

static void add_line(outputs *o, span line)
{
    if (line.data[line.len - 1] != '\n' || !span_equal(line, buffer_span(&o->last_line))) {
        end_run(o);
        buffer_add(&o->last_line, line);
    } else if (o->run_bytes >= SHOWN_RUN_BYTES) {
        o->run_left_out++;
        return;
    }
    o->run_bytes += line.len;
    section_add(&o->text, line);
}

static bool may_be_warning(screen_stream stream, span line)
{
    if (line.len < MIN_WARNING_BYTES || line.len > MAX_WARNING_BYTES)
        return false;
    return stream == SCREEN_STDERR || span_starts_with(line, "WARNING") ||
           memmem(line.data, line.len, "Warning: ", strlen("Warning: "));
}

static void take_line(void *data, screen_stream stream, span line)
{
    outputs *o = data;
    bool is_indented = line.data[0] == ' ' || line.data[0] == '\t';
    if (is_indented && o->echo > 0 && span_equal(text_at(o, o->echo, line.len), line)) {
        o->echo += line.len;
        return;
    }
    o->echo = 0;
    /* Each traceback needs its first line and its last, whatever came before. */
    bool follows_traceback = o->is_in_traceback;
    if (!is_indented)
        o->is_in_traceback = span_starts_with(line, "Traceback ");
    bool is_counted =
        !is_indented && !follows_traceback && !o->is_in_traceback && may_be_warning(stream, line);
    uint16_t *slot = is_counted ? find_slot(o, line) : NULL;
    if (slot && *slot) {
        o->marks[*slot - 1].count++;
        o->echo = o->marks[*slot - 1].offset;
        return;
    }
    add_line(o, line);
    if (slot && o->mark_count < MAX_MARKS && o->text.end.len == 0 && o->run_left_out == 0) {
        add_mark(o, line.len);
        *slot = (uint16_t)o->mark_count;
    }
}

outputs *outputs_new(void)
{
    outputs *o = xalloc(sizeof *o);
    o->screen = screen_new(take_line, o);
    return o;
}

void outputs_free(outputs *o)
{
    if (!o)
        return;
    screen_free(o->screen);
    section_release(&o->text);
    for (size_t i = 0; i < o->mark_count; i++) {
        buffer_release(&o->marks[i].display_id);
        buffer_release(&o->marks[i].display);
    }
    free(o->marks);
    free(o->index);
    buffer_release(&o->last_line);
    free(o);
}

void outputs_write(outputs *o, screen_stream stream, span bytes)
{
    screen_write(o->screen, stream, bytes);
}

static void add_rest(section *out, const section *from, size_t offset)
{
    section_add(out, span_after(buffer_span(&from->start), offset));
    section_add(out, buffer_span(&from->end));
    out->characters_between += from->characters_between;
}

static mark *find_display(const outputs *o, span id)
{
    for (size_t i = 0; id.len > 0 && i < o->mark_count; i++) {
        if (span_equal(buffer_span(&o->marks[i].display_id), id))
            return &o->marks[i];
    }
    return NULL;
}

void outputs_add_display(outputs *o, span id, const section *lines)
{
    screen_flush(o->screen, true);
    end_run(o);
    mark *m = find_display(o, id);
    if (m) {
        o->display_bytes -= m->display.len;
        buffer_clear(&m->display);
    }
    bool fits = o->display_bytes + lines->start.len < SECTION_KEPT_BYTES;
    if (!m && fits && id.len > 0 && o->display_count < MAX_DISPLAYS && o->text.end.len == 0) {
        m = add_mark(o, 0);
        buffer_add(&m->display_id, id);
        o->display_count++;
    }
    if (m && fits) {
        buffer_add(&m->display, buffer_span(&lines->start));
        o->display_bytes += m->display.len;
    } else {
        add_rest(&o->text, lines, 0);
    }
}

void outputs_finish(outputs *o, section *out)
{
    screen_flush(o->screen, false);
    end_run(o);
    size_t done = 0;
    for (size_t i = 0; i < o->mark_count; i++) {
        const mark *m = &o->marks[i];
        /* A count goes before its line's break. */
        size_t offset = MAX(m->offset - (m->count > 1), done);
        section_add(out, text_at(o, done, offset - done));
        done = offset;
        section_add(out, buffer_span(&m->display));
        if (m->count > 1) {
            AUTO_FREE char *note = xasprintf(" [%" PRIu64 " times]", m->count);
            section_add(out, span_of(note));
        }
    }
    add_rest(out, &o->text, done);
}
