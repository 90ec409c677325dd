#include "network/pump.h"

#include <poll.h>

enum { READ_LEN = 64 * KIB };

typedef struct {
    const stream *from;
    const stream *to;
    bool (*pass)(http_filter *f, span bytes, buffer *out, error *err);
    buffer waiting;
    struct pollfd awaited; /* a descriptor of -1 if it can go on, or has finished */
    bool has_ended;
    bool is_finished;
    bool is_broken; /* `to` takes no more */
} flow;

static void release_flow(flow *w)
{
    buffer_release(&w->waiting);
}

static void await(flow *w, const stream *s)
{
    w->awaited = (struct pollfd){s->socket, stream_awaited(s), 0};
}

static bool take(flow *w, http_filter *filter, error *err)
{
    char bytes[READ_LEN];
    ssize_t len =
        stream_read(w->from, filter ? bytes : buffer_reserve(&w->waiting, READ_LEN), READ_LEN);
    if (len == STREAM_AGAIN)
        await(w, w->from);
    if (len < 0)
        return len == STREAM_AGAIN;
    w->has_ended = len == 0;
    if (filter)
        return w->pass(filter, (span){bytes, (size_t)len}, &w->waiting, err);
    w->waiting.len += (size_t)len;
    return true;
}

/* One read and one write at most, so that neither direction holds up the other. */
static bool step(flow *w, http_filter *filter, error *err)
{
    w->awaited.fd = -1;
    if (w->waiting.len == 0 && !w->has_ended && !take(w, filter, err))
        return false;
    if (w->waiting.len > 0) {
        ssize_t len = stream_write(w->to, buffer_span(&w->waiting));
        if (len == STREAM_AGAIN)
            await(w, w->to);
        w->is_broken = len == STREAM_FAILED;
        buffer_consume(&w->waiting, len > 0 ? (size_t)len : 0);
    } else if (w->has_ended) {
        stream_finish(w->to);
        w->is_finished = true;
    }
    return true;
}

static bool is_over(const flow *w)
{
    return w->is_finished || w->is_broken;
}

static bool can_go_on(const flow *w)
{
    return !is_over(w) && (w->awaited.fd < 0 || w->awaited.revents);
}

/* False if the sandbox has left altogether, while the outside says nothing. */
static bool wait_for_either(flow *up, flow *down)
{
    struct pollfd polled[] = {
        up->awaited, down->awaited, {is_over(up) ? up->from->socket : -1, 0, 0}};
    poll(polled, ARRAY_LEN(polled), can_go_on(up) || can_go_on(down) ? 0 : -1);
    up->awaited = polled[0];
    down->awaited = polled[1];
    return !polled[2].revents;
}

bool pump_run(const stream *inside, const stream *outside, http_filter *filter, error *err)
{
    AUTO(release_flow) flow up = {inside, outside, http_filter_requests, .awaited.fd = -1};
    AUTO(release_flow) flow down = {outside, inside, http_filter_responses, .awaited.fd = -1};
    /* A server may answer and close before it has read the request. That answer still counts. */
    for (;;) {
        if ((can_go_on(&up) && !step(&up, filter, err)) ||
            (can_go_on(&down) && !step(&down, filter, err))) {
            bool ignored = stream_send(inside, buffer_span(&down.waiting), NULL);
            (void)ignored;
            return false;
        }
        if (down.is_broken || (is_over(&up) && is_over(&down)))
            return !down.is_broken;
        if (!wait_for_either(&up, &down))
            return false;
    }
}
