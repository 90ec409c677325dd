#include "supervisor/jupyter/broadcast.h"

#include "base/alloc.h"
#include "base/byte_stream.h"
#include "base/log.h"
#include "ipc/unix_socket.h"
#include "jupyter/channel_watch.h"
#include "supervisor/jupyter/backlog.h"

#include <stdio.h>
#include <sys/queue.h>
#include <sys/socket.h>

#define WELCOME "iopub_welcome"

/* A subscriber only greets and subscribes, and needs no key for that. */
enum { MAX_SUBSCRIBERS = 256, MAX_BYTES_FROM_SUBSCRIBER = 1024 * 1024 };

typedef struct subscriber {
    broadcast *broadcast;
    byte_stream *client;
    byte_stream *publisher;
    bool is_welcomed;
    size_t unrelayed_bytes; /* published, and still inside libzmq */
    size_t received_bytes;
    LIST_ENTRY(subscriber) link;
} subscriber;

struct broadcast {
    guest *guest;
    char socket_name[32];
    channel_watch *publisher;
    int listener;
    uv_poll_t accepting;
    LIST_HEAD(, subscriber) subscribers;
    size_t count;
    void (*on_change)(void *owner);
    void *owner;
};

static void subscriber_free(subscriber *s)
{
    LIST_REMOVE(s, link);
    s->broadcast->count--;
    byte_stream_free(s->client);
    byte_stream_free(s->publisher);
    free(s);
}

static void on_end(void *owner)
{
    subscriber *s = owner;
    broadcast *b = s->broadcast;
    subscriber_free(s);
    b->on_change(b->owner);
}

static void on_client_data(void *owner, span bytes)
{
    subscriber *s = owner;
    s->received_bytes += bytes.len;
    if (s->received_bytes > MAX_BYTES_FROM_SUBSCRIBER)
        on_end(s);
    else
        byte_stream_write(s->publisher, bytes);
}

static void on_published(void *owner, span bytes)
{
    subscriber *s = owner;
    byte_stream_write(s->client, bytes);
    s->unrelayed_bytes -= span_head(bytes, s->unrelayed_bytes).len;
    if (!s->is_welcomed && memmem(bytes.data, bytes.len, WELCOME, strlen(WELCOME))) {
        s->is_welcomed = true;
        s->broadcast->on_change(s->broadcast->owner);
    }
}

static void admit(broadcast *b, int accepted)
{
    static const byte_stream_handlers from_client = {.on_data = on_client_data, .on_end = on_end};
    static const byte_stream_handlers from_publisher = {.on_data = on_published, .on_end = on_end};
    AUTO_FD int client = accepted;
    if (b->count == MAX_SUBSCRIBERS)
        return;
    int publisher = unix_socket_connect(guest_dir_fd(b->guest), b->socket_name, NULL);
    if (publisher < 0)
        return;
    subscriber *s = xalloc(sizeof *s);
    s->broadcast = b;
    s->client = byte_stream_new(b->accepting.loop, TAKE_FD(client), &from_client, s);
    s->publisher = byte_stream_new(b->accepting.loop, publisher, &from_publisher, s);
    LIST_INSERT_HEAD(&b->subscribers, s, link);
    b->count++;
}

static void admit_waiting(broadcast *b)
{
    for (int i = 0; i < MAX_SUBSCRIBERS; i++) {
        int client = accept4(b->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (client < 0)
            break;
        admit(b, client);
    }
}

static void on_acceptable(uv_poll_t *accepting, int status, int events)
{
    (void)status, (void)events;
    admit_waiting(accepting->data);
}

static channel *bind_privately(guest *g, session *s, const char *name, error *err)
{
    transport *t = guest_transport(g, err);
    int fd = t ? unix_socket_listen(guest_dir_fd(g), name, err) : -1;
    if (fd < 0)
        return NULL;
    connection_info info;
    connection_init(&info, TRANSPORT_IPC, name);
    channel_options options = {.listen_fd = fd, .queue_limit = -1};
    return channel_bind(t, s, &info, CHANNEL_IOPUB, &options, err);
}

broadcast *broadcast_new(guest *g, session *s, int *listener, void (*on_change)(void *owner),
                         void *owner, error *err)
{
    AUTO_FD int fd = TAKE_FD(*listener);
    AUTO_FREE broadcast *b = xalloc(sizeof *b);
    *b = (broadcast){.guest = g, .on_change = on_change, .owner = owner};
    snprintf(b->socket_name, sizeof b->socket_name, "iopub-%d.sock", fd);
    channel *publisher = bind_privately(g, s, b->socket_name, err);
    if (!publisher)
        return NULL;
    b->publisher = channel_watch_new(guest_loop(g), &publisher, NULL, NULL);
    b->listener = TAKE_FD(fd);
    uv_poll_init(guest_loop(g), &b->accepting, b->listener);
    b->accepting.data = b;
    uv_poll_start(&b->accepting, UV_READABLE, on_acceptable);
    return TAKE(b);
}

static void on_closed(uv_handle_t *accepting)
{
    free(accepting->data);
}

void broadcast_free(broadcast *b)
{
    if (!b)
        return;
    while (!LIST_EMPTY(&b->subscribers))
        subscriber_free(LIST_FIRST(&b->subscribers));
    channel_watch_free(b->publisher);
    unlinkat(guest_dir_fd(b->guest), b->socket_name, 0);
    uv_close((uv_handle_t *)&b->accepting, on_closed);
    fd_close(&b->listener);
}

static void charge(subscriber *s, size_t len)
{
    if (backlog_is_too_long(s->unrelayed_bytes + byte_stream_pending(s->client))) {
        log_warning("jupyter_client_dropped", "cause", "it stopped reading iopub");
        subscriber_free(s);
    } else if (s->is_welcomed) {
        s->unrelayed_bytes += len;
    }
}

void broadcast_send(broadcast *b, const message *msg)
{
    if (b->count == 0)
        return;
    const message_parts *parts = message_get_parts(msg);
    for (subscriber *s = LIST_FIRST(&b->subscribers), *next; s; s = next) {
        next = LIST_NEXT(s, link);
        charge(s, message_parts_len(parts));
    }
    message_parts published = *parts;
    span topic = span_of(message_type(msg));
    published.routes = &topic;
    published.route_count = 1;
    error err;
    if (!channel_send(channel_watch_sender(b->publisher), &published, &err))
        log_warning("message_dropped", "channel", "iopub", "cause", err.message);
}

size_t broadcast_subscribers(const broadcast *b)
{
    return b->count;
}

bool broadcast_reaches_all(broadcast *b)
{
    admit_waiting(b);
    const subscriber *s;
    LIST_FOREACH (s, &b->subscribers, link) {
        if (!s->is_welcomed)
            return false;
    }
    return b->count > 0;
}
