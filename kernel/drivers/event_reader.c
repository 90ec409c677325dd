#include "drivers/event_reader.h"

static const struct {
    const char *name;
    size_t field_count;
} EVENTS[] = {
    [EVENT_RUNNING] = {"running", 0},
    [EVENT_FLUSH] = {"flush", 0},
    [EVENT_DISPLAY] = {"display", 1},
    [EVENT_RESULT] = {"result", 1},
    [EVENT_ERROR] = {"error", 3},
    [EVENT_DONE] = {"done", 0},
    [EVENT_INTERRUPTED] = {"interrupted", 0},
    [EVENT_INPUT] = {"input", 3},
    [EVENT_ANSWER] = {"answer", 1},
};

static event_kind find_kind(const char *name)
{
    for (size_t kind = EVENT_NONE + 1; kind < ARRAY_LEN(EVENTS); kind++)
        if (strcmp(EVENTS[kind].name, name) == 0)
            return (event_kind)kind;
    return EVENT_NONE;
}

static void fill_event(const event_reader *reader, event *next)
{
    next->kind = reader->kind;
    span field = span_of(reader->input.data);
    for (size_t i = 0; i < reader->field_count; i++)
        field = next->fields[i] = span_of(field.data + field.len + 1);
}

bool event_reader_next(event_reader *reader, event *next, error *err)
{
    if (reader->is_whole) {
        buffer_consume(&reader->input, reader->scanned);
        *reader = (event_reader){.input = reader->input};
    }
    *next = (event){.kind = EVENT_NONE};
    while (!reader->is_whole) {
        span unseen = span_after(buffer_span(&reader->input), reader->scanned);
        const char *end = memchr(unseen.data, '\0', unseen.len);
        reader->scanned += end ? (size_t)(end - unseen.data) + 1 : unseen.len;
        if (reader->scanned > EVENT_MAX_LEN)
            return error_set(err, ERR_TOO_LARGE, "a result is larger than the limit of %zu MiB",
                             EVENT_MAX_LEN / MIB);
        if (!end)
            return true;
        if (reader->kind != EVENT_NONE)
            reader->field_count++;
        else if ((reader->kind = find_kind(reader->input.data)) == EVENT_NONE)
            return error_set(err, ERR_INVALID, "unknown event '%.40s'", reader->input.data);
        reader->is_whole = reader->field_count == EVENTS[reader->kind].field_count;
    }
    fill_event(reader, next);
    return true;
}
