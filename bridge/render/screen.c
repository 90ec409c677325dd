#include "render/screen.h"

#include "base/alloc.h"

#include <sys/param.h>

enum { ROWS = 64, MAX_ROW_BYTES = 64 * 1024, ESCAPE = 0x1B, BELOW_ALL = -1 };

typedef struct {
    buffer text;
    screen_stream stream;
    bool is_redrawn;
} row;

typedef enum { IN_TEXT, IN_ESCAPE, IN_CONTROL_SEQUENCE, IN_CONTROL_STRING } parser_state;

typedef struct {
    int64_t row;
    bool is_at_start; /* so the next text replaces the row's */
    parser_state state;
    int parameter;
} cursor;

/* Rows are numbered from the first ever written, and those from `top` to `end` are held. */
struct screen {
    row rows[ROWS];
    int64_t top;
    int64_t end;
    cursor cursors[SCREEN_STREAMS];
    screen_line_fn *on_line;
    void *data;
};

screen *screen_new(screen_line_fn *on_line, void *data)
{
    screen *s = xalloc(sizeof *s);
    s->on_line = on_line;
    s->data = data;
    s->cursors[SCREEN_STDOUT].row = s->cursors[SCREEN_STDERR].row = BELOW_ALL;
    return s;
}

void screen_free(screen *s)
{
    for (size_t i = 0; s && i < ROWS; i++)
        buffer_release(&s->rows[i].text);
    free(s);
}

static row *row_at(screen *s, int64_t number)
{
    return &s->rows[number % ROWS];
}

static void remove_top(screen *s, bool keeps_bars)
{
    row *top = row_at(s, s->top);
    cursor *c = &s->cursors[top->stream];
    bool is_current = c->row == s->top++;
    if (is_current && keeps_bars && (top->is_redrawn || c->is_at_start)) {
        c->row = s->end++;
        *top = TAKE_VALUE(*row_at(s, c->row), *top);
        return;
    }
    if (is_current)
        c->row = BELOW_ALL;
    while (top->is_redrawn && top->text.len > 0 && top->text.data[top->text.len - 1] == ' ')
        top->text.len--;
    if (top->text.len > 0 || !top->is_redrawn) {
        buffer_add(&top->text, SPAN("\n"));
        s->on_line(s->data, top->stream, buffer_span(&top->text));
    }
    top->text.len = 0;
}

void screen_flush(screen *s, bool keeps_bars)
{
    for (int64_t end = s->end; s->top < end;)
        remove_top(s, keeps_bars);
}

static row *current_row(screen *s, screen_stream stream)
{
    cursor *c = &s->cursors[stream];
    if (c->row != BELOW_ALL)
        return row_at(s, c->row);
    while (s->end - s->top == ROWS - 1)
        remove_top(s, true);
    c->row = s->end++;
    row *added = row_at(s, c->row);
    added->stream = stream;
    added->is_redrawn = false;
    return added;
}

static void erase(row *r)
{
    r->text.len = 0;
    r->is_redrawn = true;
}

static void put_text(screen *s, screen_stream stream, span text)
{
    cursor *c = &s->cursors[stream];
    row *r = current_row(s, stream);
    if (TAKE_VALUE(c->is_at_start, false))
        erase(r);
    buffer_add(&r->text, text);
    if (r->text.len <= MAX_ROW_BYTES)
        return;
    while (s->top < c->row)
        remove_top(s, false);
    s->on_line(s->data, stream, buffer_span(&r->text));
    buffer_clear(&r->text);
}

/* Moves by rows of the same stream, `step` being 1 or -1. */
static void move(screen *s, screen_stream stream, int step, int count)
{
    cursor *c = &s->cursors[stream];
    int64_t at = c->row == BELOW_ALL ? s->end : c->row;
    for (at += step; count > 0 && at >= s->top && at < s->end; at += step) {
        if (row_at(s, at)->stream == stream) {
            c->row = at;
            count--;
        }
    }
    if (count > 0 && step > 0)
        c->row = BELOW_ALL;
    c->is_at_start = c->row != BELOW_ALL;
}

static void erase_from_cursor(screen *s, screen_stream stream, bool is_to_bottom)
{
    const cursor *c = &s->cursors[stream];
    if (c->row == BELOW_ALL)
        return;
    if (c->is_at_start || c->parameter > 0)
        erase(row_at(s, c->row));
    for (int64_t at = c->row + 1; is_to_bottom && at < s->end; at++) {
        if (row_at(s, at)->stream == stream)
            erase(row_at(s, at));
    }
}

static void take_sequence_byte(screen *s, screen_stream stream, char byte)
{
    cursor *c = &s->cursors[stream];
    if (byte >= '0' && byte <= '9')
        c->parameter = MIN(c->parameter * 10 + (byte - '0'), ROWS);
    if (byte < '@')
        return;
    c->state = IN_TEXT;
    if (byte == 'A' || byte == 'F')
        move(s, stream, -1, MAX(c->parameter, 1));
    else if (byte == 'B' || byte == 'E')
        move(s, stream, 1, MAX(c->parameter, 1));
    else if (byte == 'G' && c->parameter <= 1)
        c->is_at_start = true;
    else if (byte == 'K' || byte == 'J')
        erase_from_cursor(s, stream, byte == 'J');
}

static void backspace(row *r)
{
    while (r->text.len > 0 && (r->text.data[--r->text.len] & 0xC0) == 0x80)
        ;
    r->is_redrawn = true;
}

static void take_control_byte(screen *s, screen_stream stream, char byte)
{
    cursor *c = &s->cursors[stream];
    /* A line's end closes any sequence, so that a stray escape cannot swallow the output. */
    if (byte == '\n') {
        c->state = IN_TEXT;
        current_row(s, stream);
        move(s, stream, 1, 1);
    } else if (byte == ESCAPE) {
        c->state = IN_ESCAPE;
        c->parameter = 0;
    } else if (c->state == IN_ESCAPE) {
        if (byte >= '0')
            c->state = byte == '['   ? IN_CONTROL_SEQUENCE
                       : byte == ']' ? IN_CONTROL_STRING
                                     : IN_TEXT;
    } else if (c->state == IN_CONTROL_SEQUENCE) {
        take_sequence_byte(s, stream, byte);
    } else if (byte == '\a') {
        c->state = IN_TEXT;
    } else if (byte == '\r') {
        c->is_at_start = true;
    } else if (byte == '\b' && c->row != BELOW_ALL) {
        backspace(row_at(s, c->row));
    }
}

void screen_write(screen *s, screen_stream stream, span bytes)
{
    while (bytes.len > 0) {
        size_t len = 0;
        size_t most = s->cursors[stream].state == IN_TEXT ? MIN(bytes.len, MAX_ROW_BYTES) : 0;
        while (len < most && ((uint8_t)bytes.data[len] >= ' ' || bytes.data[len] == '\t'))
            len++;
        if (len > 0)
            put_text(s, stream, span_head(bytes, len));
        else
            take_control_byte(s, stream, bytes.data[len++]);
        bytes = span_after(bytes, len);
    }
}
