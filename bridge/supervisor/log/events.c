#include "supervisor/log/events.h"

#include "base/alloc.h"
#include "base/json_text.h"
#include "supervisor/log/bundle.h"
#include "supervisor/log/history.h"

#include <inttypes.h>

enum { MAX_HELD_UPDATES = 64, MAX_HELD_BYTES = 16 * 1024 * 1024 };

/* The latest version of a display. E2B's clients cannot replace a result, so they are spared all
 * versions but the last, which is held until the cell ends. */
typedef struct {
    buffer id;
    buffer fields;
} held_update;

struct events {
    bool is_preview;
    bool clear_waits; /* for the next output */
    held_update updates[MAX_HELD_UPDATES];
    size_t update_count;
    size_t held_bytes;
};

events *events_new(bool is_preview)
{
    events *e = xalloc(sizeof *e);
    e->is_preview = is_preview;
    return e;
}

static void drop_updates(events *e)
{
    for (size_t i = 0; i < e->update_count; i++) {
        buffer_release(&e->updates[i].id);
        buffer_release(&e->updates[i].fields);
    }
    e->update_count = e->held_bytes = 0;
}

void events_free(events *e)
{
    if (e)
        drop_updates(e);
    free(e);
}

static void add_text(buffer *out, const char *type, span text, int64_t time_ns)
{
    buffer_add_text(out, "{\"type\":\"");
    buffer_add_text(out, type);
    buffer_add_text(out, "\",\"timestamp\":");
    buffer_add_integer(out, (uint64_t)time_ns);
    buffer_add_text(out, ",\"text\":");
    json_text_quote(out, text);
    buffer_add_text(out, "}\n");
}

static void add_malformed(buffer *out, const log_record *record)
{
    add_text(out, "stderr", SPAN("[cellbridge: output left out: it is not well-formed JSON]\n"),
             record->time_ns);
}

static void add_clear(events *e, buffer *out)
{
    e->clear_waits = false;
    drop_updates(e);
    buffer_add_text(out, "{\"type\":\"clear_output\"}\n");
}

static void add_display_line(buffer *out, const char *type, span id, span fields)
{
    buffer_printf(out, "{\"type\":\"%s\",\"display_id\":%.*s", type, SPAN_ARGS(id));
    buffer_add(out, fields);
    buffer_add_text(out, "}\n");
}

static void open_result(buffer *out, bool is_main)
{
    buffer_add_text(out, "{\"type\":\"result\",\"is_main_result\":");
    buffer_add_text(out, is_main ? "true" : "false");
}

static void add_named_result(buffer *out, span id, span fields, bool is_main)
{
    add_display_line(out, "display", id, SPAN(""));
    open_result(out, is_main);
    buffer_add(out, fields);
    buffer_add_text(out, "}\n");
}

static void add_result(const events *e, buffer *out, const log_record *record, span content)
{
    size_t line_start = out->len;
    json_slice display_id;
    open_result(out, record->kind == RECORD_RESULT);
    size_t fields_start = out->len;
    if (!bundle_write_fields(out, content, e->is_preview, &display_id)) {
        out->len = line_start;
        add_malformed(out, record);
    } else if (display_id.text.len == 0) {
        buffer_add_text(out, "}\n");
    } else {
        /* The id is found only after the fields, and goes in a line before them. */
        AUTO_BUFFER buffer id = {0};
        AUTO_BUFFER buffer fields = {0};
        json_scan_write(&id, display_id);
        buffer_add(&fields, span_after(buffer_span(out), fields_start));
        out->len = line_start;
        add_named_result(out, buffer_span(&id), buffer_span(&fields),
                         record->kind == RECORD_RESULT);
    }
}

static void release_updates(events *e, buffer *out)
{
    for (const held_update *u = e->updates; u < e->updates + e->update_count; u++)
        add_named_result(out, buffer_span(&u->id), buffer_span(&u->fields), false);
    drop_updates(e);
}

static held_update *slot_for(events *e, span id, buffer *out)
{
    for (size_t i = 0; i < e->update_count; i++) {
        if (span_equal(buffer_span(&e->updates[i].id), id))
            return &e->updates[i];
    }
    if (e->update_count == MAX_HELD_UPDATES)
        release_updates(e, out);
    held_update *added = &e->updates[e->update_count++];
    buffer_add(&added->id, id);
    return added;
}

static void add_update(events *e, buffer *out, const log_record *record, span content)
{
    AUTO_BUFFER buffer fields = {0};
    json_slice display_id;
    if (!bundle_write_fields(&fields, content, e->is_preview, &display_id) ||
        display_id.text.len == 0) {
        add_result(e, out, record, content);
        return;
    }
    AUTO_BUFFER buffer id = {0};
    json_scan_write(&id, display_id);
    held_update *slot = slot_for(e, buffer_span(&id), out);
    add_display_line(out, "display_update", buffer_span(&id), buffer_span(&fields));
    e->held_bytes = e->held_bytes - slot->fields.len + fields.len;
    buffer_release(&slot->fields);
    slot->fields = TAKE_VALUE(fields, (buffer){0});
    if (e->held_bytes > MAX_HELD_BYTES)
        release_updates(e, out);
}

/* For a record that is already an event but for its type. */
static void add_stored(buffer *out, const char *type, span payload)
{
    json_scan scan = json_scan_begin(payload);
    json_slice object;
    buffer_printf(out, "{\"type\":\"%s\"", type);
    if (span_starts_with(payload, "{\"") && json_scan_value(&scan, &object) && object.is_strict) {
        buffer_add_text(out, ",");
        buffer_add(out, span_after(object.text, 1));
    } else {
        buffer_add_text(out, "}");
    }
    buffer_add_text(out, "\n");
}

void events_explain_omission(span payload, buffer *text)
{
    buffer_printf(text, "\n[cellbridge: %" PRId64 " bytes of output left out: ",
                  json_slice_integer(json_scan_member(payload, "bytes"), 0));
    json_slice_decode(json_scan_member(payload, "reason"), text);
    buffer_add_text(text, "]\n");
}

static void add_omission(buffer *out, const log_record *record, span payload)
{
    AUTO_BUFFER buffer text = {0};
    events_explain_omission(payload, &text);
    add_stored(out, "omitted", payload);
    add_text(out, "stderr", buffer_span(&text), record->time_ns);
}

static void add_begin(buffer *out, span payload)
{
    execution_head head;
    span code;
    if (!history_parse_begin(payload, &head, &code))
        return;
    buffer_add_text(out, "{\"type\":\"execution\",\"id\":");
    json_text_quote(out, span_of(head.id));
    buffer_add_text(out, ",\"context_id\":");
    json_text_quote(out, span_of(head.context_id));
    buffer_add_text(out, "}\n");
}

/* Of the three messages, only comm_close has neither a target nor a method. */
static void add_widget(buffer *out, span content)
{
    json_slice id = json_scan_member(content, "comm_id");
    span data = json_scan_member(content, "data").text;
    json_slice state = json_scan_member(data, "state");
    bool is_closed = json_scan_member(content, "target_name").text.len == 0 &&
                     json_scan_member(data, "method").text.len == 0;
    if (!json_slice_is_string(id) || !(is_closed || span_starts_with(state.text, "{")))
        return;
    buffer_add_text(out, "{\"type\":\"widget\",\"id\":");
    json_scan_write(out, id);
    buffer_add_text(out, ",\"state\":");
    json_scan_write(out, is_closed ? (json_slice){SPAN("null"), true} : state);
    buffer_add_text(out, "}\n");
}

void events_add(events *e, const log_record *record, span payload, buffer *out)
{
    if (e->clear_waits && record->kind >= RECORD_STDOUT && record->kind <= RECORD_DISPLAY)
        add_clear(e, out);
    switch (record->kind) {
    case RECORD_BEGIN:
        add_begin(out, payload);
        break;
    case RECORD_COUNT:
        buffer_printf(out, "{\"type\":\"number_of_executions\",\"execution_count\":%" PRId64 "}\n",
                      json_slice_integer((json_slice){.text = payload}, 0));
        break;
    case RECORD_STDOUT:
    case RECORD_STDERR:
        add_text(out, record->kind == RECORD_STDOUT ? "stdout" : "stderr", payload,
                 record->time_ns);
        break;
    case RECORD_RESULT:
    case RECORD_DISPLAY:
        add_result(e, out, record, payload);
        break;
    case RECORD_UPDATE:
        add_update(e, out, record, payload);
        break;
    case RECORD_CLEAR:
        e->clear_waits = span_is(json_scan_member(payload, "wait").text, "true");
        if (!e->clear_waits)
            add_clear(e, out);
        break;
    case RECORD_OMITTED:
        add_omission(out, record, payload);
        break;
    case RECORD_WIDGET:
        if (e->is_preview)
            add_widget(out, payload);
        break;
    case RECORD_HELD:
        break;
    case RECORD_ERROR:
    case RECORD_END:
        release_updates(e, out);
        add_stored(out, record->kind == RECORD_ERROR ? "error" : "end_of_execution", payload);
        break;
    }
}
