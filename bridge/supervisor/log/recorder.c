#include "supervisor/log/recorder.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/id.h"
#include "base/json_scan.h"
#include "base/utf8.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    /* Charged for each record, so that endless empty ones meet the limits too. */
    RECORD_COST_BYTES = 32,
    /* A cell that printed too much still gets its value through. */
    RESULT_ALLOWANCE_BYTES = 1024 * 1024,
    UNWRITTEN_LIMIT_BYTES = 4 * 1024 * 1024,
    MAX_WIDGET_MESSAGE_BYTES = 16 * 1024,
    MAX_WIDGET_BYTES = 64 * 1024 * 1024,
};

typedef enum { OMIT_NOTHING, OMIT_OVER_LIMIT, OMIT_BETWEEN_CELLS, OMIT_DISK_FULL } omission;

/* Stored at the start of a RECORD_HELD. */
typedef struct {
    char context_id[ID_UUID_SIZE];
    /* Of the output that follows. RECORD_OMITTED has a uint64_t: all the bytes left out so far.
     * RECORD_END has nothing, and cancels the context's earlier records. */
    uint8_t kind;
} held_head;

struct recorder {
    output_log *log;
    char context_id[ID_UUID_SIZE];
    size_t max_execution_bytes;
    log_position execution; /* 0 between cells */
    size_t charged_bytes;
    size_t widget_bytes;
    buffer held; /* each a log_record, then its payload */
    omission omitting;
    uint64_t omitted_bytes;
    buffer decoded;
};

recorder *recorder_new(output_log *log, const char *context_id, size_t max_execution_bytes)
{
    recorder *r = xalloc(sizeof *r);
    *r = (recorder){.log = log, .max_execution_bytes = max_execution_bytes};
    snprintf(r->context_id, sizeof r->context_id, "%s", context_id);
    return r;
}

void recorder_free(recorder *r)
{
    if (!r)
        return;
    buffer_release(&r->held);
    buffer_release(&r->decoded);
    free(r);
}

static void append(recorder *r, record_kind kind, int64_t time_ns, span payload)
{
    log_record record = {.kind = kind, .execution = r->execution, .time_ns = time_ns};
    output_log_append(r->log, &record, SPAN(""), payload);
}

static void append_marker(recorder *r, uint64_t bytes, const char *reason)
{
    AUTO_FREE char *marker = xasprintf("{\"bytes\":%" PRIu64 ",\"reason\":\"%s\"}", bytes, reason);
    append(r, RECORD_OMITTED, clock_epoch_ns(), span_of(marker));
}

static void mark_omission(recorder *r)
{
    if (r->omitting == OMIT_NOTHING)
        return;
    AUTO_BUFFER buffer reason = {0};
    if (r->omitting == OMIT_OVER_LIMIT)
        buffer_printf(&reason, "the limit is %zu MiB for each cell", r->max_execution_bytes / MIB);
    else if (r->omitting == OMIT_BETWEEN_CELLS)
        buffer_printf(&reason, "the limit is %zu MiB between cells", RECORDER_MAX_HELD_BYTES / MIB);
    else
        buffer_add_text(&reason, "the host's disk is full");
    append_marker(r, TAKE_VALUE(r->omitted_bytes, 0), buffer_string(&reason));
    r->omitting = OMIT_NOTHING;
}

static void log_held(recorder *r, record_kind kind, int64_t time_ns, span payload)
{
    held_head head = {.kind = (uint8_t)kind};
    memcpy(head.context_id, r->context_id, sizeof head.context_id);
    output_log_append(r->log, &(log_record){.kind = RECORD_HELD, .time_ns = time_ns},
                      (span){(const char *)&head, sizeof head}, payload);
}

static void log_held_omission(recorder *r)
{
    log_held(r, RECORD_OMITTED, clock_epoch_ns(),
             (span){(const char *)&r->omitted_bytes, sizeof r->omitted_bytes});
}

static void hold(recorder *r, record_kind kind, int64_t time_ns, span payload)
{
    log_record record = {.kind = kind, .time_ns = time_ns, .len = payload.len};
    buffer_append(&r->held, &record, sizeof record);
    buffer_add(&r->held, payload);
}

static bool holds_anything(const recorder *r)
{
    return r->held.len > 0 || r->omitting == OMIT_BETWEEN_CELLS;
}

static void write_held(recorder *r, void (*write_one)(recorder *, record_kind, int64_t, span))
{
    for (span rest = buffer_span(&r->held); rest.len > 0;) {
        log_record record;
        memcpy(&record, rest.data, sizeof record);
        write_one(r, record.kind, record.time_ns, (span){rest.data + sizeof record, record.len});
        rest = span_after(rest, sizeof record + record.len);
    }
}

static void release_held(recorder *r)
{
    if (!holds_anything(r))
        return;
    write_held(r, append);
    buffer_release(&r->held);
    if (r->omitting == OMIT_BETWEEN_CELLS)
        mark_omission(r);
    log_held(r, RECORD_END, clock_epoch_ns(), SPAN(""));
}

static void omit(recorder *r, omission reason, size_t len)
{
    uint64_t before = TAKE_VALUE(r->omitted_bytes, r->omitted_bytes + len);
    bool is_first = TAKE_VALUE(r->omitting, reason) != reason;
    /* Only as the count passes a power of two, or an endless flood would fill the log after all. */
    bool has_doubled = (before ^ r->omitted_bytes) > before;
    if (reason == OMIT_BETWEEN_CELLS && (is_first || has_doubled))
        log_held_omission(r);
}

static omission reason_to_omit(recorder *r, record_kind kind, size_t len)
{
    size_t cost = len + RECORD_COST_BYTES;
    if (!r->execution) {
        bool fits = !r->omitting && r->held.len + cost <= RECORDER_MAX_HELD_BYTES;
        return fits ? OMIT_NOTHING : OMIT_BETWEEN_CELLS;
    }
    size_t limit = r->max_execution_bytes + (kind == RECORD_RESULT ? RESULT_ALLOWANCE_BYTES : 0);
    if (r->charged_bytes + cost > limit) {
        /* Smaller output would still fit, but one gap is easier to read than many. */
        if (r->charged_bytes < r->max_execution_bytes)
            r->charged_bytes = r->max_execution_bytes;
        return OMIT_OVER_LIMIT;
    }
    if (!output_log_has_room(r->log, cost, UNWRITTEN_LIMIT_BYTES))
        return OMIT_DISK_FULL;
    r->charged_bytes += cost;
    return OMIT_NOTHING;
}

static void add(recorder *r, record_kind kind, span payload)
{
    if (r->execution)
        release_held(r);
    omission reason = reason_to_omit(r, kind, payload.len);
    if (reason != OMIT_NOTHING) {
        omit(r, reason, payload.len);
    } else if (r->execution) {
        mark_omission(r);
        append(r, kind, clock_epoch_ns(), payload);
    } else {
        int64_t time_ns = clock_epoch_ns();
        hold(r, kind, time_ns, payload);
        log_held(r, kind, time_ns, payload);
    }
}

void recorder_open(recorder *r, log_position execution)
{
    r->execution = execution;
    r->charged_bytes = r->widget_bytes = 0;
}

void recorder_close(recorder *r)
{
    if (!r->execution)
        return;
    release_held(r);
    mark_omission(r);
    r->execution = 0;
}

void recorder_log_held_anew(recorder *r)
{
    if (!holds_anything(r))
        return;
    log_held(r, RECORD_END, clock_epoch_ns(), SPAN(""));
    write_held(r, log_held);
    if (r->omitting == OMIT_BETWEEN_CELLS)
        log_held_omission(r);
}

void recorder_recall(recorder *r, const log_record *record, span payload)
{
    held_head head;
    if (payload.len < sizeof head)
        return;
    memcpy(&head, payload.data, sizeof head);
    if (memcmp(head.context_id, r->context_id, sizeof head.context_id) != 0)
        return;
    span body = span_after(payload, sizeof head);
    if (head.kind == RECORD_END) {
        buffer_release(&r->held);
        r->omitting = OMIT_NOTHING;
        r->omitted_bytes = 0;
    } else if (head.kind == RECORD_OMITTED && body.len == sizeof r->omitted_bytes) {
        r->omitting = OMIT_BETWEEN_CELLS;
        memcpy(&r->omitted_bytes, body.data, body.len);
    } else if (head.kind >= RECORD_STDOUT && head.kind <= RECORD_CLEAR) {
        hold(r, head.kind, record->time_ns, body);
    }
}

void recorder_add_count(recorder *r, int64_t execution_count)
{
    if (!r->execution)
        return;
    char digits[24];
    int len = snprintf(digits, sizeof digits, "%" PRId64, execution_count);
    append(r, RECORD_COUNT, clock_epoch_ns(), (span){digits, (size_t)len});
    release_held(r);
}

/* Cuts after a line if it can, and else between characters. */
static size_t first_piece_len(span text)
{
    if (text.len <= RECORDER_MAX_TEXT_BYTES)
        return text.len;
    span piece = span_head(text, RECORDER_MAX_TEXT_BYTES);
    const char *newline = memrchr(piece.data, '\n', piece.len);
    return newline ? (size_t)(newline + 1 - piece.data) : utf8_whole_len(piece);
}

void recorder_add_text(recorder *r, record_kind kind, span text)
{
    while (text.len > 0) {
        size_t len = first_piece_len(text);
        add(r, kind, span_head(text, len));
        text = span_after(text, len);
    }
}

void recorder_add_failure(recorder *r, const failure *f)
{
    AUTO_BUFFER buffer text = {0};
    if (f->traceback.len > 0)
        buffer_add(&text, buffer_span(&f->traceback));
    else
        buffer_printf(&text, "%.*s: %.*s", SPAN_ARGS(f->name), SPAN_ARGS(buffer_span(&f->value)));
    buffer_add_text(&text, text.data[text.len - 1] == '\n' ? "" : "\n");
    recorder_add_text(r, RECORD_STDERR, buffer_span(&text));
}

static void add_stream(recorder *r, span content)
{
    json_scan scan = json_scan_begin(content);
    record_kind kind = RECORD_STDOUT;
    json_slice key;
    json_slice value;
    bool is_object = json_scan_enter(&scan, '{');
    while (is_object && json_scan_next_member(&scan, &key) && json_scan_value(&scan, &value)) {
        if (json_slice_is(key, "text"))
            json_slice_decode(value, &r->decoded);
        else if (json_slice_is(key, "name") && json_slice_is(value, "stderr"))
            kind = RECORD_STDERR;
    }
    if (is_object && json_scan_finish(&scan))
        recorder_add_text(r, kind, buffer_span(&r->decoded));
    else
        recorder_add_text(r, RECORD_STDERR,
                          SPAN("[cellbridge: text left out: the kernel sent malformed JSON]\n"));
    buffer_clear(&r->decoded);
}

/* Enough for progress bars. It is not output, so it has a limit of its own, and no marker. */
static void add_widget(recorder *r, span content)
{
    size_t cost = content.len + RECORD_COST_BYTES;
    if (!r->execution || content.len > MAX_WIDGET_MESSAGE_BYTES ||
        r->widget_bytes + cost > MAX_WIDGET_BYTES ||
        !output_log_has_room(r->log, cost, UNWRITTEN_LIMIT_BYTES))
        return;
    r->widget_bytes += cost;
    append(r, RECORD_WIDGET, clock_epoch_ns(), content);
}

void recorder_add_message(recorder *r, const char *type, span content)
{
    static const struct {
        const char *type;
        record_kind kind;
    } kept_whole[] = {
        {"execute_result", RECORD_RESULT},
        {"display_data", RECORD_DISPLAY},
        {"update_display_data", RECORD_UPDATE},
        {"clear_output", RECORD_CLEAR},
    };
    if (strcmp(type, "stream") == 0) {
        add_stream(r, content);
        return;
    }
    if (span_starts_with(span_of(type), "comm_")) {
        add_widget(r, content);
        return;
    }
    for (size_t i = 0; i < ARRAY_LEN(kept_whole); i++) {
        record_kind kind = kept_whole[i].kind;
        /* A value that comes between cells is not the next cell's value. */
        if (strcmp(type, kept_whole[i].type) == 0)
            add(r, kind == RECORD_RESULT && !r->execution ? RECORD_DISPLAY : kind, content);
    }
}
