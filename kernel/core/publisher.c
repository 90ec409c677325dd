#include "core/publisher.h"

#include "base/clock.h"
#include "base/log.h"

#include <poll.h>

/* How long a subscriber may take nothing before the kernel goes on without it. */
enum { STALL_LIMIT_MS = 5000, RETRY_MS = 5 };

static void await_change(const publisher *p, int timeout_ms)
{
    poll(&(struct pollfd){.fd = channel_fd(p->iopub), .events = POLLIN}, 1, timeout_ms);
}

static bool send_patiently(const publisher *p, const message_parts *parts, error *err)
{
    int64_t deadline_ms = clock_monotonic_ms() + STALL_LIMIT_MS;
    while (!channel_send(p->iopub, parts, err)) {
        if (err->code != ERR_BUSY || clock_monotonic_ms() > deadline_ms)
            return false;
        await_change(p, RETRY_MS);
        channel_serve(p->iopub);
    }
    return true;
}

/* After one lossy send, ZeroMQ leaves a full subscriber out until it has caught up. */
static bool send_past_stalled(const publisher *p, const message_parts *parts, error *err)
{
    log_line(p->log_fd, "warning", "subscriber_stalled", "effect",
             "it misses output until it reads again", NULL);
    channel_set_lossy(p->iopub, true);
    bool sent = channel_send(p->iopub, parts, err);
    channel_set_lossy(p->iopub, false);
    return sent;
}

void publisher_send(const publisher *p, const char *type, uint64_t sequence,
                    const message_parts *parts)
{
    AUTO_BUFFER buffer header = {0};
    session_write_header(p->session, type, sequence, &header, NULL);
    span topic = span_of(type);
    message_parts whole = *parts;
    whole.routes = &topic;
    whole.route_count = 1;
    whole.header = buffer_span(&header);

    error err;
    if (!send_patiently(p, &whole, &err) &&
        !(err.code == ERR_BUSY && send_past_stalled(p, &whole, &err)))
        log_line(p->log_fd, "error", "publish_failed", "type", type, "cause", err.message, NULL);
}

void publisher_end_burst(const publisher *p)
{
    channel_serve(p->iopub);
}

void publisher_await_subscriber(const publisher *p)
{
    while (channel_serve(p->iopub) == 0)
        await_change(p, -1);
}
