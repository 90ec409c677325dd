#include "supervisor/log/feed.h"

#include "base/alloc.h"

enum { FRAME_BYTES = 128 * 1024, FRAMES_PER_TURN = 8, STEPS_PER_FRAME = 4096 };

struct feed {
    peer *peer;
    const feed_source *source;
    void *owner;
    uv_idle_t next_turn;
    buffer ready;
    bool is_exhausted;
};

static void on_handle_closed(uv_handle_t *handle)
{
    free(handle->data);
}

static void end(feed *f, bool complete)
{
    if (complete)
        peer_send_last(f->peer, buffer_span(&f->ready));
    buffer_release(&f->ready);
    uv_close((uv_handle_t *)&f->next_turn, on_handle_closed);
    f->source->on_end(f->owner, complete, &f->peer);
    peer_finish(f->peer);
}

static feed_step fill(feed *f)
{
    feed_step step = f->is_exhausted ? FEED_DONE : FEED_MORE;
    for (int i = 0; i < STEPS_PER_FRAME && step == FEED_MORE && f->ready.len < FRAME_BYTES; i++)
        step = f->source->produce(f->owner, &f->ready);
    f->is_exhausted = step == FEED_DONE;
    return step;
}

static void send_frame(feed *f)
{
    span bytes = span_head(buffer_span(&f->ready), FRAME_BYTES);
    if (bytes.len > 0)
        peer_send(f->peer, FRAME_DATA, bytes);
    buffer_consume(&f->ready, bytes.len);
    if (f->ready.len == 0)
        buffer_clear(&f->ready);
}

static void on_next_turn(uv_idle_t *idle)
{
    feed_wake(idle->data);
}

void feed_wake(feed *f)
{
    uv_idle_stop(&f->next_turn);
    for (int frames = 0; frames < FRAMES_PER_TURN; frames++) {
        if (peer_pending(f->peer) > 0)
            return;
        feed_step step = fill(f);
        if (step == FEED_DONE && f->ready.len <= FRAME_BYTES) {
            end(f, true);
            return;
        }
        send_frame(f);
        if (step == FEED_CUT && f->ready.len == 0) {
            end(f, false);
            return;
        }
        if (step == FEED_WAIT && f->ready.len == 0)
            return;
    }
    uv_idle_start(&f->next_turn, on_next_turn);
}

static void on_frame(void *owner, frame *received)
{
    feed *f = owner;
    if (f->source->on_frame)
        f->source->on_frame(f->owner, received);
}

static void on_drain(void *owner)
{
    feed_wake(owner);
}

static void on_close(void *owner, const error *why)
{
    (void)why;
    end(owner, false);
}

feed *feed_new(uv_loop_t *loop, peer *p, const feed_source *source, void *owner)
{
    static const peer_handlers handlers = {
        .on_frame = on_frame, .on_drain = on_drain, .on_close = on_close};
    feed *f = xalloc(sizeof *f);
    *f = (feed){.peer = p, .source = source, .owner = owner};
    uv_idle_init(loop, &f->next_turn);
    f->next_turn.data = f;
    peer_set_handlers(p, &handlers, f);
    return f;
}
