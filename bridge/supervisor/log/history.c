#include "supervisor/log/history.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/json_text.h"
#include "base/utf8.h"

#include <inttypes.h>
#include <uuid/uuid.h>

enum {
    FORGOTTEN_AT_ONCE = 1000,
    LISTED_CODE_BYTES = 64 * 1024,
    LISTED_ENDING_BYTES = 4 * 1024,
    UNWRITTEN_LIMIT_BYTES = 32 * 1024 * 1024,
};

#define NOTHING_OPEN UINT64_MAX

typedef struct {
    uuid_t id;
    log_position begin;
    log_position end : 62; /* of its RECORD_END; 0 while it is open */
    bool started : 1;
    bool told : 1;
} entry;

struct history {
    output_log *log;
    buffer index; /* entries, in order of `begin` */
    size_t forget_at;
    log_position first_held;
    log_cursor oldest_open; /* keeps the log from being trimmed under a running cell */
};

static entry *entries(const history *h)
{
    return (entry *)h->index.data;
}

static size_t entry_count(const history *h)
{
    return h->index.len / sizeof(entry);
}

/* How many entries begin before `position`. */
static size_t count_before(const history *h, log_position position)
{
    size_t low = 0;
    for (size_t high = entry_count(h); low < high;) {
        size_t middle = low + (high - low) / 2;
        if (entries(h)[middle].begin < position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static entry *entry_at(const history *h, log_position begin)
{
    size_t i = count_before(h, begin);
    return i < entry_count(h) && entries(h)[i].begin == begin ? &entries(h)[i] : NULL;
}

static void forget_oldest(history *h)
{
    size_t count = entry_count(h);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (!entries(h)[i].end || count - i <= HISTORY_INDEXED_EXECUTIONS)
            entries(h)[kept++] = entries(h)[i];
    }
    h->index.len = kept * sizeof(entry);
    h->forget_at = kept + FORGOTTEN_AT_ONCE;
}

static void add_entry(history *h, const char *id, log_position begin)
{
    entry added = {.begin = begin};
    if (uuid_parse(id, added.id) != 0)
        return;
    if (entry_count(h) >= h->forget_at)
        forget_oldest(h);
    buffer_append(&h->index, &added, sizeof added);
}

bool history_parse_begin(span payload, execution_head *head, span *code)
{
    if (payload.len < sizeof *head)
        return false;
    memcpy(head, payload.data, sizeof *head);
    head->id[sizeof head->id - 1] = '\0';
    head->context_id[sizeof head->context_id - 1] = '\0';
    head->language[sizeof head->language - 1] = '\0';
    *code = span_after(payload, sizeof *head);
    return true;
}

static void index_log(history *h)
{
    AUTO_LOG_CURSOR log_cursor cursor;
    log_cursor_open(&cursor, h->log, output_log_start(h->log));
    for (log_record record; log_cursor_next(&cursor, &record);) {
        execution_head head;
        span code;
        entry *ended = record.kind == RECORD_END ? entry_at(h, record.execution) : NULL;
        if (record.kind == RECORD_HELD && record.position < h->first_held)
            h->first_held = record.position;
        if (record.kind == RECORD_COUNT)
            history_mark_started(h, record.execution);
        if (ended)
            ended->end = record.position;
        if (record.kind == RECORD_BEGIN &&
            history_parse_begin(log_cursor_payload(&cursor, &record, sizeof head), &head, &code))
            add_entry(h, head.id, record.position);
    }
}

static void end_orphans(history *h, const char *error_name, const char *cause)
{
    AUTO_FREE char *text =
        xasprintf("%s%sThe sandbox stopped before this cell ended, and the last of its "
                  "output may be missing. The context goes back to its checkpoint.",
                  cause ?: "", cause ? " " : "");
    const ending orphaned = {
        .error_name = error_name, .error_value = span_of(text), .variables = VARIABLES_LOST};
    for (size_t i = 0; i < entry_count(h); i++) {
        if (!entries(h)[i].end)
            history_end(h, entries(h)[i].begin, &orphaned);
    }
}

history *history_open(output_log *log)
{
    history *h = xalloc(sizeof *h);
    h->log = log;
    h->first_held = UINT64_MAX;
    h->forget_at = HISTORY_INDEXED_EXECUTIONS + FORGOTTEN_AT_ONCE;
    log_cursor_open(&h->oldest_open, log, NOTHING_OPEN);
    index_log(h);
    return h;
}

history *history_new(output_log *log, const char *error_name, const char *cause)
{
    history *h = history_open(log);
    end_orphans(h, error_name, cause);
    return h;
}

output_log *history_log(const history *h)
{
    return h->log;
}

log_position history_first_held(const history *h)
{
    return h->first_held;
}

bool history_begin(history *h, const execution_head *head, span code, log_position *begin,
                   error *err)
{
    if (!output_log_has_room(h->log, code.len, UNWRITTEN_LIMIT_BYTES))
        return error_set(err, ERR_NO_SPACE, "the host's disk has no room for the output log");
    *begin = output_log_end(h->log);
    add_entry(h, head->id, *begin);
    if (h->oldest_open.position == NOTHING_OPEN)
        h->oldest_open.position = *begin;
    log_record record = {.kind = RECORD_BEGIN, .execution = *begin, .time_ns = clock_epoch_ns()};
    output_log_append(h->log, &record, (span){(const char *)head, sizeof *head}, code);
    return true;
}

static const char *fate_name(variables_fate fate)
{
    static const char *const names[] = {
        [VARIABLES_KEPT] = "kept", [VARIABLES_RESTORED] = "restored", [VARIABLES_LOST] = "lost"};
    return names[fate];
}

static void format_error(buffer *out, const ending *end)
{
    buffer_add_text(out, "{\"name\":");
    json_text_quote(out, span_of(end->error_name));
    buffer_add_text(out, ",\"value\":");
    json_text_quote(out, end->error_value);
    buffer_add_text(out, ",\"traceback\":");
    json_text_quote(out, end->traceback);
    buffer_printf(out, ",\"variables\":\"%s\"}", fate_name(end->variables));
}

/* The fields that a listing needs come first: it reads no further. */
static void format_ending(buffer *out, const ending *end)
{
    buffer_printf(out, "{\"status\":\"%s\",\"variables\":\"%s\",\"duration_ms\":%" PRId64,
                  end->error_name ? "error" : "ok", fate_name(end->variables), end->duration_ms);
    if (end->execution_count > 0)
        buffer_printf(out, ",\"execution_count\":%" PRId64, end->execution_count);
    if (end->error_name) {
        buffer_add_text(out, ",\"error_name\":");
        json_text_quote(out, span_of(end->error_name));
    }
    if (end->variables == VARIABLES_RESTORED)
        buffer_printf(out, ",\"restored_to\":%" PRId64, end->restored_to);
    if (end->notice) {
        buffer_add_text(out, ",\"notice\":");
        json_text_quote(out, span_of(end->notice));
    }
    if (json_array_size(end->not_kept) > 0) {
        buffer_printf(out, ",\"not_kept_total\":%" PRId64 ",\"not_kept\":", end->not_kept_total);
        json_write(out, end->not_kept);
    }
    if (end->files.text.len > 0) {
        buffer_add_text(out, ",\"files\":");
        json_scan_write(out, end->files);
    }
    buffer_add_text(out, end->files_incomplete ? ",\"files_incomplete\":true}" : "}");
}

static void close_entry(history *h, log_position begin)
{
    entry *closed = entry_at(h, begin);
    closed->end = output_log_end(h->log);
    if (h->oldest_open.position != begin)
        return;
    const entry *last = entries(h) + entry_count(h);
    while (closed < last && closed->end)
        closed++;
    h->oldest_open.position = closed < last ? closed->begin : NOTHING_OPEN;
}

void history_end(history *h, log_position begin, const ending *end)
{
    AUTO_BUFFER buffer text = {0};
    log_record record = {.kind = RECORD_ERROR, .execution = begin, .time_ns = clock_epoch_ns()};
    if (end->error_name) {
        format_error(&text, end);
        output_log_append(h->log, &record, buffer_span(&text), SPAN(""));
        text.len = 0;
    }
    close_entry(h, begin);
    format_ending(&text, end);
    record.kind = RECORD_END;
    output_log_append(h->log, &record, buffer_span(&text), SPAN(""));
    output_log_publish(h->log);
}

log_position history_find(history *h, const char *execution_id)
{
    uuid_t id;
    if (uuid_parse(execution_id, id) != 0)
        return 0;
    for (size_t i = entry_count(h); i-- > 0;) {
        const entry *e = &entries(h)[i];
        if (memcmp(e->id, id, sizeof id) == 0)
            return !e->end || e->end >= output_log_start(h->log) ? e->begin : 0;
    }
    return 0;
}

log_position history_previous(const history *h, log_position position)
{
    size_t count = count_before(h, position);
    return count > 0 ? entries(h)[count - 1].begin : 0;
}

void history_mark_started(history *h, log_position begin)
{
    entry *e = entry_at(h, begin);
    if (e)
        e->started = true;
}

bool history_is_open(const history *h, log_position begin)
{
    const entry *e = entry_at(h, begin);
    return e && !e->end;
}

bool history_has_started(const history *h, log_position begin)
{
    const entry *e = entry_at(h, begin);
    return e && e->started;
}

void history_mark_told(history *h, log_position begin)
{
    entry *e = entry_at(h, begin);
    if (e)
        e->told = true;
}

bool history_was_told(const history *h, log_position begin)
{
    const entry *e = entry_at(h, begin);
    return e && e->told;
}

/* The start of the record at exactly this position; empty if it is gone. */
static span read_at(log_cursor *cursor, log_position position, size_t max_len, log_record *record)
{
    cursor->position = position;
    if (!log_cursor_next(cursor, record) || record->position != position)
        return SPAN("");
    return log_cursor_payload(cursor, record, max_len);
}

static void describe_ending(json_t *description, span ending_text)
{
    static const char *const fields[][2] = {{"status", "state"},
                                            {"duration_ms", "duration_ms"},
                                            {"execution_count", "execution_count"},
                                            {"error_name", "error_name"}};
    for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
        span value = json_scan_member(ending_text, fields[i][0]).text;
        if (value.len > 0)
            json_object_set_new(description, fields[i][1], json_parse(value, NULL));
    }
}

json_t *history_describe(const history *h, log_position begin, const char *context_id)
{
    AUTO_LOG_CURSOR log_cursor cursor;
    log_cursor_open(&cursor, h->log, begin);
    log_record record;
    execution_head head;
    span code;
    span payload = read_at(&cursor, begin, sizeof head + LISTED_CODE_BYTES, &record);
    if (!history_parse_begin(payload, &head, &code) ||
        (context_id && strcmp(context_id, head.context_id) != 0))
        return NULL;
    json_t *description = json_pack(
        "{ss ss ss so sb sI}", "id", head.id, "context_id", head.context_id, "language",
        head.language, "code", json_from_text(span_head(code, utf8_whole_len(code))),
        "code_truncated", payload.len < record.len, "submitted_at", record.time_ns / NS_PER_MS);
    const entry *e = entry_at(h, begin);
    json_object_set_new(description, "state", json_string(e && e->started ? "running" : "queued"));
    if (description && e && e->end)
        describe_ending(description, read_at(&cursor, e->end, LISTED_ENDING_BYTES, &record));
    return description;
}
