/* The log is read once to learn which displays were updated, by whichever cell. Then each execution
 * is read twice: to learn what was cleared, and to write what a notebook would be left showing. */
#include "supervisor/log/notebook.h"

#include "base/alloc.h"
#include "base/json_text.h"
#include "supervisor/log/bundle.h"
#include "supervisor/log/events.h"
#include "supervisor/log/feed.h"
#include "supervisor/log/history.h"

#include <inttypes.h>

enum { MAX_UPDATED_DISPLAYS = 100 * 1000 };

typedef enum { STAGE_UPDATES, STAGE_HEAD, STAGE_SEEK, STAGE_SURVEY, STAGE_WRITE } stage;

typedef struct {
    log_position begin;
    log_position shown_from;
    int64_t execution_count; /* -1 if it never ran */
    bool clear_waits;
    record_kind open_stream; /* whose text is still being written, or 0 */
    bool has_output;
} cell_survey;

typedef struct {
    char context_id[ID_UUID_SIZE];
    json_t *metadata;
    output_log *log;
    log_position end; /* of the log when the export began */
    stage stage;
    json_t *open_cells;   /* the context's, by the bytes of their positions */
    json_t *last_updates; /* display id to the position of its last content */
    log_cursor cells;
    log_cursor outputs;
    cell_survey cell;
    bool has_cell;
} export;

static void write_head(export *x, buffer *out)
{
    buffer_add_text(out, "{\"nbformat\":4,\"nbformat_minor\":5,\"metadata\":");
    json_write(out, x->metadata);
    buffer_add_text(out, ",\"cells\":[\n");
    x->has_cell = output_log_is_trimmed(x->log);
    if (x->has_cell)
        buffer_add_text(out, "{\"cell_type\":\"markdown\",\"id\":\"trimmed\",\"metadata\":{},"
                             "\"source\":\"Earlier cells are no longer in the sandbox's log.\"}");
    x->stage = STAGE_SEEK;
}

static bool next_record(export *x, log_cursor *cursor, log_record *record)
{
    return cursor->position < x->end && log_cursor_next(cursor, record);
}

static bool begins_own_cell(export *x, log_cursor *cursor, const log_record *record)
{
    execution_head head;
    span code;
    return record->kind == RECORD_BEGIN &&
           history_parse_begin(log_cursor_payload(cursor, record, sizeof head), &head, &code) &&
           strcmp(head.context_id, x->context_id) == 0;
}

/* Showing a display again, under the same id, also updates it where it was shown before. */
static void note_update(export *x, const log_record *record)
{
    span id = bundle_display_id(log_cursor_payload(&x->outputs, record, record->len)).text;
    if (id.len > 0 && (json_object_size(x->last_updates) < MAX_UPDATED_DISPLAYS ||
                       json_object_getn(x->last_updates, id.data, id.len)))
        json_object_setn_new_nocheck(x->last_updates, id.data, id.len,
                                     json_integer((json_int_t)record->position));
}

static void find_updates(export *x)
{
    log_record record;
    if (!next_record(x, &x->outputs, &record)) {
        x->stage = STAGE_HEAD;
        return;
    }
    const char *key = (const char *)&record.execution;
    if (begins_own_cell(x, &x->outputs, &record))
        json_object_setn_new_nocheck(x->open_cells, (const char *)&record.position,
                                     sizeof(log_position), json_true());
    else if (record.kind == RECORD_END)
        json_object_deln(x->open_cells, key, sizeof(log_position));
    else if ((record.kind == RECORD_UPDATE || record.kind == RECORD_DISPLAY) &&
             json_object_getn(x->open_cells, key, sizeof(log_position)))
        note_update(x, &record);
}

static feed_step seek_cell(export *x, buffer *out)
{
    log_record record;
    if (!next_record(x, &x->cells, &record)) {
        buffer_add_text(out, "\n]}\n");
        return FEED_DONE;
    }
    if (begins_own_cell(x, &x->cells, &record)) {
        x->cell = (cell_survey){.begin = record.position, .execution_count = -1};
        x->outputs.position = record.position;
        x->stage = STAGE_SURVEY;
    }
    return FEED_MORE;
}

static void survey_record(export *x, const log_record *record)
{
    cell_survey *c = &x->cell;
    if (c->clear_waits && record->kind >= RECORD_STDOUT && record->kind <= RECORD_DISPLAY) {
        c->shown_from = record->position;
        c->clear_waits = false;
    }
    if (record->kind != RECORD_COUNT && record->kind != RECORD_CLEAR)
        return;
    span payload = log_cursor_payload(&x->outputs, record, record->len);
    if (record->kind == RECORD_COUNT) {
        c->execution_count = json_slice_integer((json_slice){.text = payload}, 0);
    } else {
        c->clear_waits = span_is(json_scan_member(payload, "wait").text, "true");
        c->shown_from = c->clear_waits ? c->shown_from : record->position;
    }
}

static void open_cell(export *x, span payload, buffer *out)
{
    execution_head head = {0};
    span code = SPAN("");
    bool is_readable = history_parse_begin(payload, &head, &code);
    buffer_printf(out, "%s{\"cell_type\":\"code\",\"id\":\"%s\",\"metadata\":{},",
                  TAKE_VALUE(x->has_cell, true) ? ",\n" : "", is_readable ? head.id : "unreadable");
    buffer_printf(out, "\"execution_count\":%" PRId64 ",\"source\":", x->cell.execution_count);
    json_text_quote(out, code);
    buffer_add_text(out, ",\"outputs\":[");
}

static void survey(export *x, buffer *out)
{
    log_record record;
    bool found = next_record(x, &x->outputs, &record);
    if (found && record.execution != x->cell.begin)
        return;
    if (found && record.kind != RECORD_END) {
        survey_record(x, &record);
        return;
    }
    x->outputs.position = x->cell.begin;
    x->stage = STAGE_SEEK;
    if (x->cell.execution_count >= 0 && next_record(x, &x->outputs, &record) &&
        record.position == x->cell.begin) {
        open_cell(x, log_cursor_payload(&x->outputs, &record, record.len), out);
        x->stage = STAGE_WRITE;
    }
}

static void close_stream(cell_survey *c, buffer *out)
{
    if (TAKE_VALUE(c->open_stream, 0))
        buffer_add_text(out, "\"}");
}

static void open_output(cell_survey *c, const char *type, buffer *out)
{
    close_stream(c, out);
    buffer_printf(out, "%s{\"output_type\":\"%s\",", TAKE_VALUE(c->has_output, true) ? "," : "",
                  type);
}

static void write_text(cell_survey *c, record_kind kind, span text, buffer *out)
{
    if (c->open_stream != kind) {
        open_output(c, "stream", out);
        buffer_printf(out, "\"name\":\"%s\",\"text\":\"",
                      kind == RECORD_STDOUT ? "stdout" : "stderr");
        c->open_stream = kind;
    }
    json_text_escape(out, text);
}

static void write_bundle(export *x, const log_record *shown, span content, buffer *out)
{
    AUTO_LOG_CURSOR log_cursor update = {0};
    span id = json_object_size(x->last_updates) ? bundle_display_id(content).text : SPAN("");
    const json_t *position = id.len ? json_object_getn(x->last_updates, id.data, id.len) : NULL;
    if (position && (log_position)json_integer_value(position) > shown->position) {
        log_record record;
        log_cursor_open(&update, x->log, (log_position)json_integer_value(position));
        if (log_cursor_next(&update, &record))
            content = log_cursor_payload(&update, &record, record.len);
    }
    open_output(&x->cell, shown->kind == RECORD_RESULT ? "execute_result" : "display_data", out);
    if (shown->kind == RECORD_RESULT)
        buffer_printf(out, "\"execution_count\":%" PRId64 ",", x->cell.execution_count);
    if (!bundle_write_output(out, content))
        buffer_add_text(out, "\"data\":{\"text/plain\":\"[cellbridge: output left out: it is not "
                             "well-formed JSON]\"},\"metadata\":{}");
    buffer_add_text(out, "}");
}

static void write_string_member(buffer *out, span object, const char *name)
{
    json_slice value = json_scan_member(object, name);
    json_scan_write(out, json_slice_is_string(value) ? value : (json_slice){SPAN("\"\""), true});
}

static void write_error(cell_survey *c, span payload, buffer *out)
{
    bool has_traceback = json_scan_member(payload, "traceback").text.len > sizeof "\"";
    open_output(c, "error", out);
    buffer_add_text(out, "\"ename\":");
    write_string_member(out, payload, "name");
    buffer_add_text(out, ",\"evalue\":");
    write_string_member(out, payload, "value");
    buffer_add_text(out, ",\"traceback\":[");
    write_string_member(out, payload, has_traceback ? "traceback" : "value");
    buffer_add_text(out, "]}");
}

static void write_record(export *x, const log_record *record, buffer *out)
{
    span payload = log_cursor_payload(&x->outputs, record, record->len);
    if (record->kind == RECORD_STDOUT || record->kind == RECORD_STDERR) {
        write_text(&x->cell, record->kind, payload, out);
    } else if (record->kind == RECORD_RESULT || record->kind == RECORD_DISPLAY) {
        write_bundle(x, record, payload, out);
    } else if (record->kind == RECORD_ERROR) {
        write_error(&x->cell, payload, out);
    } else if (record->kind == RECORD_OMITTED) {
        AUTO_BUFFER buffer text = {0};
        events_explain_omission(payload, &text);
        write_text(&x->cell, RECORD_STDERR, buffer_span(&text), out);
    }
}

static void write_outputs(export *x, buffer *out)
{
    log_record record;
    bool found = next_record(x, &x->outputs, &record);
    if (!found || (record.execution == x->cell.begin && record.kind == RECORD_END)) {
        close_stream(&x->cell, out);
        buffer_add_text(out, "]}");
        x->stage = STAGE_SEEK;
    } else if (record.execution == x->cell.begin && record.position >= x->cell.shown_from) {
        write_record(x, &record, out);
    }
}

static feed_step produce(void *owner, buffer *out)
{
    export *x = owner;
    switch (x->stage) {
    case STAGE_UPDATES:
        find_updates(x);
        break;
    case STAGE_HEAD:
        write_head(x, out);
        break;
    case STAGE_SEEK:
        return seek_cell(x, out);
    case STAGE_SURVEY:
        survey(x, out);
        break;
    case STAGE_WRITE:
        write_outputs(x, out);
        break;
    }
    return FEED_MORE;
}

static void on_end(void *owner, bool complete, peer **p)
{
    (void)complete;
    (void)p;
    export *x = owner;
    log_cursor_close(&x->cells);
    log_cursor_close(&x->outputs);
    json_decref(x->open_cells);
    json_decref(x->last_updates);
    json_decref(x->metadata);
    free(x);
}

void notebook_send(uv_loop_t *loop, output_log *log, peer *p, const notebook_subject *subject)
{
    static const feed_source source = {.produce = produce, .on_end = on_end};
    export *x = xalloc(sizeof *x);
    *x = (export){.log = log,
                  .end = output_log_end(log),
                  .open_cells = json_object(),
                  .last_updates = json_object()};
    snprintf(x->context_id, sizeof x->context_id, "%s", subject->context_id);
    x->metadata = json_pack("{s{ss+ ss ss} s{ss}}", "kernelspec", "name", "cellbridge-",
                            subject->language, "display_name", subject->display_name, "language",
                            subject->language, "language_info", "name", subject->language);
    log_cursor_open(&x->cells, log, output_log_start(log));
    log_cursor_open(&x->outputs, log, output_log_start(log));
    feed_wake(feed_new(loop, p, &source, x));
}
