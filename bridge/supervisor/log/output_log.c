#include "supervisor/log/output_log.h"

#include "base/alloc.h"
#include "base/log.h"

enum {
    PUBLISH_DELAY_MS = 2,
    /* For the records of a cell that prints nothing, whose ending usually comes first. A timer
     * shorter than the system's tick makes every wait reprogram the hardware. */
    UNHURRIED_DELAY_MS = 10,
    PUBLISH_AT_BYTES = 128 * 1024,
    WINDOW_BYTES = 16 * 1024,
    RECORD_MARK = 0xCB01,
};

typedef struct {
    uint32_t len;
    uint16_t kind;
    uint16_t mark; /* tells a header from what a power cut leaves */
    uint64_t execution;
    int64_t time_ns;
} record_header;

struct output_log {
    segments *disk;
    buffer tail; /* the newest records: all that are not on disk, and briefly some that are */
    log_position tail_start;
    span lent; /* a large payload that follows the tail, only while it is being published */
    size_t unpublished_bytes;
    bool disk_refuses;
    uv_timer_t publish_timer;
    LIST_HEAD(, log_cursor) cursors;
};

output_log *output_log_open(uv_loop_t *loop, int dir_fd, log_limits limits)
{
    output_log *log = xalloc(sizeof *log);
    log->disk = segments_open(dir_fd, limits);
    log->tail_start = segments_end(log->disk);
    uv_timer_init(loop, &log->publish_timer);
    log->publish_timer.data = log;
    return log;
}

log_position output_log_start(const output_log *log)
{
    return segments_start(log->disk);
}

log_position output_log_end(const output_log *log)
{
    return log->tail_start + log->tail.len + log->lent.len;
}

bool output_log_is_trimmed(const output_log *log)
{
    return output_log_start(log) != SEGMENTS_FIRST_POSITION;
}

bool output_log_has_room(const output_log *log, size_t len, size_t limit)
{
    return !log->disk_refuses || log->tail.len + len <= limit;
}

static log_position oldest_wanted(const output_log *log)
{
    log_position oldest = UINT64_MAX;
    const log_cursor *cursor;
    LIST_FOREACH (cursor, &log->cursors, link)
        oldest = cursor->position < oldest ? cursor->position : oldest;
    return oldest;
}

static void write_tail(output_log *log)
{
    error err;
    bool written =
        segments_append(log->disk, buffer_span(&log->tail), log->lent, oldest_wanted(log), &err);
    if (!written && !log->disk_refuses)
        log_warning("output_log_not_written", "cause", err.message);
    log->disk_refuses = !written;
}

void output_log_publish(output_log *log)
{
    uv_timer_stop(&log->publish_timer);
    if (TAKE_VALUE(log->unpublished_bytes, 0) == 0)
        return;
    /* First, so that what a caller has seen outlives this process. */
    write_tail(log);
    for (log_cursor *cursor = LIST_FIRST(&log->cursors), *next; cursor; cursor = next) {
        next = LIST_NEXT(cursor, link);
        if (cursor->on_publish)
            cursor->on_publish(cursor->owner);
    }
    if (log->disk_refuses)
        return;
    log->tail_start = output_log_end(log);
    log->lent = SPAN("");
    buffer_clear(&log->tail);
}

log_position output_log_published_end(const output_log *log)
{
    return output_log_end(log) - log->unpublished_bytes;
}

static void on_publish_due(uv_timer_t *timer)
{
    output_log_publish(timer->data);
}

static void schedule_publishing(output_log *log, record_kind kind)
{
    bool can_wait = kind == RECORD_BEGIN || kind == RECORD_COUNT || kind == RECORD_RESULT;
    uint64_t delay_ms = can_wait ? UNHURRIED_DELAY_MS : PUBLISH_DELAY_MS;
    if (log->unpublished_bytes == 0 || uv_timer_get_due_in(&log->publish_timer) > delay_ms)
        uv_timer_start(&log->publish_timer, on_publish_due, delay_ms, 0);
}

void output_log_append(output_log *log, const log_record *record, span head, span body)
{
    record_header header = {(uint32_t)(head.len + body.len), record->kind, RECORD_MARK,
                            record->execution, record->time_ns};
    schedule_publishing(log, record->kind);
    buffer_append(&log->tail, &header, sizeof header);
    buffer_add(&log->tail, head);
    if (head.len == 0 && body.len >= PUBLISH_AT_BYTES && !log->disk_refuses)
        log->lent = body;
    else
        buffer_add(&log->tail, body);
    log->unpublished_bytes += sizeof header + header.len;
    if (log->unpublished_bytes >= PUBLISH_AT_BYTES)
        output_log_publish(log);
    /* It is still lent only if the disk refused it. */
    buffer_add(&log->tail, TAKE_VALUE(log->lent, SPAN("")));
}

void log_cursor_open(log_cursor *cursor, output_log *log, log_position position)
{
    *cursor = (log_cursor){.position = position, .log = log};
    LIST_INSERT_HEAD(&log->cursors, cursor, link);
}

void log_cursor_close(log_cursor *cursor)
{
    if (!cursor->log)
        return;
    LIST_REMOVE(cursor, link);
    buffer_release(&cursor->window);
    cursor->log = NULL;
}

/* The len bytes at `position`, or fewer if they are not all there. */
static span bytes_at(log_cursor *cursor, log_position position, size_t len)
{
    output_log *log = cursor->log;
    log_position lent_start = log->tail_start + log->tail.len;
    if (position >= lent_start)
        return span_head(span_after(log->lent, position - lent_start), len);
    if (position >= log->tail_start)
        return span_head(span_after(buffer_span(&log->tail), position - log->tail_start), len);
    if (position < cursor->window_start ||
        position + len > cursor->window_start + cursor->window.len) {
        buffer_clear(&cursor->window);
        cursor->window_start = position;
        segments_read(log->disk, position, len > WINDOW_BYTES ? len : WINDOW_BYTES,
                      &cursor->window);
    }
    return span_head(span_after(buffer_span(&cursor->window), position - cursor->window_start),
                     len);
}

static bool read_header(log_cursor *cursor, record_header *header)
{
    const segments *disk = cursor->log->disk;
    if (cursor->position < segments_start(disk))
        return false;
    span bytes = bytes_at(cursor, cursor->position, sizeof *header);
    if (bytes.len < sizeof *header)
        return false;
    memcpy(header, bytes.data, sizeof *header);
    if (cursor->position >= segments_end(disk))
        return true;
    log_position end = cursor->position + sizeof *header + header->len;
    return header->mark == RECORD_MARK && end <= segments_boundary(disk, cursor->position);
}

bool log_cursor_next(log_cursor *cursor, log_record *record)
{
    while (cursor->position < output_log_end(cursor->log)) {
        record_header header;
        if (read_header(cursor, &header)) {
            *record = (log_record){header.kind, header.execution, header.time_ns, cursor->position,
                                   header.len};
            cursor->position += sizeof header + header.len;
            return true;
        }
        log_position next = segments_boundary(cursor->log->disk, cursor->position);
        cursor->skipped_bytes += next - cursor->position;
        cursor->position = next;
    }
    /* A cursor that waits for more holds no large record. */
    buffer_clear(&cursor->window);
    return false;
}

span log_cursor_payload(log_cursor *cursor, const log_record *record, size_t max_len)
{
    size_t len = record->len < max_len ? record->len : max_len;
    span bytes = bytes_at(cursor, record->position + sizeof(record_header), len);
    return bytes.len == len ? bytes : SPAN("");
}
