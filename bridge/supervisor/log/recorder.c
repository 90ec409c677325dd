#include "supervisor/log/recorder.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/json_scan.h"
#include "base/utf8.h"

#include <inttypes.h>

enum {
    /* Charged for each record, so that endless empty ones meet the limits too. */
    RECORD_COST_BYTES = 32,
    /* A cell that printed too much still gets its value through. */
    RESULT_ALLOWANCE_BYTES = 1024 * 1024,
    UNWRITTEN_LIMIT_BYTES = 4 * 1024 * 1024,
};

typedef enum { OMIT_NOTHING, OMIT_OVER_LIMIT, OMIT_BETWEEN_CELLS, OMIT_DISK_FULL } omission;

struct recorder {
    output_log *log;
    size_t max_execution_bytes;
    log_position execution; /* 0 between cells */
    size_t charged_bytes;
    buffer held; /* each a log_record, then its payload */
    uint64_t held_payload_bytes;
    omission omitting;
    uint64_t omitted_bytes;
    uint64_t hibernated_bytes;
    buffer decoded;
};

recorder *recorder_new(output_log *log, size_t max_execution_bytes)
{
    recorder *r = xalloc(sizeof *r);
    *r = (recorder){.log = log, .max_execution_bytes = max_execution_bytes};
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
    output_log_append(r->log, &record, payload, SPAN(""));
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

static void release_held(recorder *r)
{
    if (r->hibernated_bytes > 0)
        append_marker(r, TAKE_VALUE(r->hibernated_bytes, 0),
                      "they were written between cells, and then the sandbox hibernated");
    r->held_payload_bytes = 0;
    while (r->held.len > 0) {
        log_record record;
        memcpy(&record, r->held.data, sizeof record);
        append(r, record.kind, record.time_ns, (span){r->held.data + sizeof record, record.len});
        buffer_consume(&r->held, sizeof record + record.len);
    }
    buffer_release(&r->held);
    if (r->omitting == OMIT_BETWEEN_CELLS)
        mark_omission(r);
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
        r->omitting = reason;
        r->omitted_bytes += payload.len;
    } else if (r->execution) {
        mark_omission(r);
        append(r, kind, clock_epoch_ns(), payload);
    } else {
        log_record record = {.kind = kind, .time_ns = clock_epoch_ns(), .len = payload.len};
        buffer_append(&r->held, &record, sizeof record);
        buffer_add(&r->held, payload);
        r->held_payload_bytes += payload.len;
    }
}

void recorder_open(recorder *r, log_position execution)
{
    r->execution = execution;
    r->charged_bytes = 0;
}

void recorder_close(recorder *r)
{
    if (!r->execution)
        return;
    release_held(r);
    mark_omission(r);
    r->execution = 0;
}

uint64_t recorder_held_bytes(const recorder *r)
{
    return r->execution ? 0 : r->hibernated_bytes + r->held_payload_bytes + r->omitted_bytes;
}

void recorder_note_hibernated(recorder *r, uint64_t lost_bytes)
{
    r->hibernated_bytes = lost_bytes;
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
    for (size_t i = 0; i < ARRAY_LEN(kept_whole); i++) {
        record_kind kind = kept_whole[i].kind;
        /* A value that comes between cells is not the next cell's value. */
        if (strcmp(type, kept_whole[i].type) == 0)
            add(r, kind == RECORD_RESULT && !r->execution ? RECORD_DISPLAY : kind, content);
    }
}
