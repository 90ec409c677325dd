#include "supervisor/log/follower.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "protocol/supervisor.h"
#include "supervisor/log/events.h"
#include "supervisor/log/feed.h"

#include <inttypes.h>

typedef struct {
    follow_request request;
    history *history;
    log_cursor cursor;
    events *events;
    feed *feed;
    bool has_left;
} follower;

static void add_own_record(follower *f, record_kind kind, span payload, buffer *out)
{
    log_record record = {.kind = kind, .time_ns = clock_epoch_ns()};
    events_add(f->events, &record, payload, out);
}

static void add_gap(follower *f, buffer *out)
{
    AUTO_BUFFER buffer marker = {0};
    buffer_printf(&marker, "{\"bytes\":%" PRIu64 ",\"reason\":\"they are no longer in the log\"}",
                  TAKE_VALUE(f->cursor.skipped_bytes, 0));
    add_own_record(f, RECORD_OMITTED, buffer_span(&marker), out);
    /* Events can no longer be counted from the first. */
    f->request.after = 0;
}

static void add_lost_ending(follower *f, buffer *out)
{
    add_own_record(f, RECORD_ERROR,
                   SPAN("{\"name\":\"OutputLost\",\"value\":\"This execution has ended, but how is "
                        "no longer in the log.\",\"traceback\":\"\"}"),
                   out);
    add_own_record(f, RECORD_END, SPAN("{\"status\":\"error\"}"), out);
}

/* Takes back those lines from `start` on that the caller already has. */
static void leave_out_seen(follower *f, buffer *out, size_t start)
{
    span lines = span_after(buffer_span(out), start);
    if (f->request.after == 0 || lines.len == 0)
        return;
    for (; f->request.after > 0 && lines.len > 0; f->request.after--) {
        const char *newline = memchr(lines.data, '\n', lines.len);
        lines = span_after(lines, (size_t)(newline + 1 - lines.data));
    }
    memmove(out->data + start, lines.data, lines.len);
    out->len = start + lines.len;
}

static feed_step produce(void *owner, buffer *out)
{
    follower *f = owner;
    const output_log *log = history_log(f->history);
    if (f->has_left || (f->cursor.position >= output_log_published_end(log) &&
                        f->cursor.position < output_log_end(log)))
        return FEED_WAIT;
    log_record record;
    bool found = log_cursor_next(&f->cursor, &record);
    if (f->cursor.skipped_bytes > 0)
        add_gap(f, out);
    if (!found && history_is_open(f->history, f->request.begin))
        return f->request.log_stands_still ? FEED_CUT : FEED_WAIT;
    if (!found) {
        add_lost_ending(f, out);
        return FEED_DONE;
    }
    if (record.execution != f->request.begin)
        return FEED_MORE;
    size_t start = out->len;
    size_t wanted = record.kind == RECORD_BEGIN ? sizeof(execution_head) : record.len;
    events_add(f->events, &record, log_cursor_payload(&f->cursor, &record, wanted), out);
    leave_out_seen(f, out, start);
    return record.kind == RECORD_END ? FEED_DONE : FEED_MORE;
}

static void on_frame(void *owner, frame *received)
{
    follower *f = owner;
    if (f->has_left || !json_slice_is(json_scan_member(received->payload, "op"), OP_ABANDON))
        return;
    f->has_left = true;
    if (f->request.on_abandon)
        f->request.on_abandon(f->request.data, f->request.begin);
}

static void on_end(void *owner, bool complete, peer **p)
{
    follower *f = owner;
    if (complete && !f->has_left && !f->request.is_preview)
        history_mark_told(f->history, f->request.begin);
    if (complete && f->request.on_ended)
        f->request.on_ended(f->request.data, TAKE(*p));
    log_cursor_close(&f->cursor);
    events_free(f->events);
    free(f);
}

static void on_publish(void *owner)
{
    follower *f = owner;
    feed_wake(f->feed);
}

void follower_start(uv_loop_t *loop, history *h, peer *p, const follow_request *request)
{
    static const feed_source source = {.produce = produce, .on_frame = on_frame, .on_end = on_end};
    follower *f = xalloc(sizeof *f);
    *f = (follower){.request = *request, .history = h, .events = events_new(request->is_preview)};
    log_cursor_open(&f->cursor, history_log(h), request->begin);
    f->cursor.on_publish = on_publish;
    f->cursor.owner = f;
    /* A caller that already has every event still learns at once that the execution exists. */
    if (request->after > 0)
        peer_send(p, FRAME_DATA, SPAN(""));
    f->feed = feed_new(loop, p, &source, f);
    feed_wake(f->feed);
}
