#include "jupyter/channel_watch.h"

#include "base/alloc.h"

/* A turn ends after this much, so that one busy channel delays nothing else for long. */
enum { BATCH_MESSAGES = 64, BATCH_BYTES = 256 * 1024 };

struct channel_watch {
    channel *channel; /* NULL once freed */
    channel_message_fn *on_message;
    void *data;
    uv_poll_t poll;
    uv_idle_t next_turn;
    int open_handles;
    bool paused;
};

static void drain(channel_watch *w);

static void on_next_turn(uv_idle_t *handle)
{
    drain(handle->data);
}

static void on_signalled(uv_poll_t *handle, int status, int events)
{
    (void)status;
    (void)events;
    drain(handle->data);
}

static void drain(channel_watch *w)
{
    uv_idle_stop(&w->next_turn);
    if (!w->on_message) {
        channel_serve(w->channel);
        return;
    }
    size_t bytes = 0;
    for (int count = 0; count < BATCH_MESSAGES && bytes < BATCH_BYTES; count++) {
        bool gave_up;
        message *msg = channel_receive_bounded(w->channel, &gave_up);
        if (gave_up)
            break;
        if (!msg) {
            /* This receive has also seen whatever a send in the callback swallowed. */
            uv_idle_stop(&w->next_turn);
            return;
        }
        bytes += message_parts_len(message_get_parts(msg));
        w->on_message(w->data, msg);
        if (!w->channel || w->paused)
            return;
    }
    uv_idle_start(&w->next_turn, on_next_turn);
}

channel_watch *channel_watch_new(uv_loop_t *loop, channel **ch, channel_message_fn *on_message,
                                 void *data)
{
    channel_watch *w = xalloc(sizeof *w);
    *w = (channel_watch){
        .channel = TAKE(*ch), .on_message = on_message, .data = data, .open_handles = 2};
    uv_poll_init(loop, &w->poll, channel_fd(w->channel));
    uv_idle_init(loop, &w->next_turn);
    w->poll.data = w;
    w->next_turn.data = w;
    channel_watch_pause(w, false);
    return w;
}

static void on_closed(uv_handle_t *handle)
{
    channel_watch *w = handle->data;
    if (--w->open_handles == 0)
        free(w);
}

void channel_watch_free(channel_watch *w)
{
    if (!w)
        return;
    uv_close((uv_handle_t *)&w->poll, on_closed);
    uv_close((uv_handle_t *)&w->next_turn, on_closed);
    channel_free(TAKE(w->channel));
}

channel *channel_watch_sender(channel_watch *w)
{
    if (!w->paused)
        uv_idle_start(&w->next_turn, on_next_turn);
    return w->channel;
}

void channel_watch_pause(channel_watch *w, bool paused)
{
    w->paused = paused;
    if (paused) {
        uv_poll_stop(&w->poll);
        uv_idle_stop(&w->next_turn);
    } else {
        uv_poll_start(&w->poll, UV_READABLE, on_signalled);
        uv_idle_start(&w->next_turn, on_next_turn);
    }
}
