#include "zeromq/iopub.h"

#include "base/alloc.h"
#include "base/byte_stream.h"
#include "base/log.h"
#include "ipc/unix_socket.h"
#include "jupyter/backlog.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define SOCKET_NAME "iopub"

/* A subscriber only greets and subscribes, and needs no key for that. */
enum { MAX_SUBSCRIBERS = 256, MAX_BYTES_FROM_SUBSCRIBER = 1024 * 1024 };

typedef struct subscriber {
    iopub *iopub;
    byte_stream *client;
    byte_stream *publisher;
    bool is_welcomed;
    size_t unrelayed_bytes; /* published, and still inside libzmq */
    size_t received_bytes;
    LIST_ENTRY(subscriber) link;
} subscriber;

struct iopub {
    char publisher_path[32];
    peer_check check;
    /* Bytes of the first message to a subscriber: its type, or all that CurveZMQ leaves clear. */
    span welcome;
    channel_watch *publisher;
    int listener;
    uv_poll_t accepting;
    LIST_HEAD(, subscriber) subscribers;
    size_t count;
    bool has_refused; /* logged once, as a client that is refused tries again for ever */
    void (*on_change)(void *owner);
    void *owner;
};

static void subscriber_free(subscriber *s)
{
    LIST_REMOVE(s, link);
    s->iopub->count--;
    byte_stream_free(s->client);
    byte_stream_free(s->publisher);
    free(s);
}

static void on_end(void *owner)
{
    subscriber *s = owner;
    iopub *pub = s->iopub;
    subscriber_free(s);
    pub->on_change(pub->owner);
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
    span welcome = s->iopub->welcome;
    if (!s->is_welcomed && memmem(bytes.data, bytes.len, welcome.data, welcome.len)) {
        s->is_welcomed = true;
        s->iopub->on_change(s->iopub->owner);
    }
}

static void admit(iopub *pub, int accepted)
{
    static const byte_stream_handlers from_client = {.on_data = on_client_data, .on_end = on_end};
    static const byte_stream_handlers from_publisher = {.on_data = on_published, .on_end = on_end};
    AUTO_FD int client = accepted;
    if (pub->count == MAX_SUBSCRIBERS)
        return;
    if (!peer_check_admits(&pub->check, client)) {
        if (!TAKE_VALUE(pub->has_refused, true))
            log_warning("jupyter_client_dropped", "cause", "it is another user's");
        return;
    }
    int publisher = unix_socket_connect(AT_FDCWD, pub->publisher_path, NULL);
    if (publisher < 0)
        return;
    subscriber *s = xalloc(sizeof *s);
    s->iopub = pub;
    s->client = byte_stream_new(pub->accepting.loop, TAKE_FD(client), &from_client, s);
    s->publisher = byte_stream_new(pub->accepting.loop, publisher, &from_publisher, s);
    LIST_INSERT_HEAD(&pub->subscribers, s, link);
    pub->count++;
}

static void admit_waiting(iopub *pub)
{
    for (int i = 0; i < MAX_SUBSCRIBERS; i++) {
        int client = accept4(pub->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (client < 0)
            break;
        admit(pub, client);
    }
}

static void on_acceptable(uv_poll_t *accepting, int status, int events)
{
    (void)status, (void)events;
    admit_waiting(accepting->data);
}

bool iopub_endpoint_open(iopub_endpoint *endpoint, const connection_info *info, error *err)
{
    endpoint->is_encrypted = connection_is_encrypted(info);
    if (!peer_check_open(&endpoint->check, info, err))
        return false;
    const char *chosen = getenv("TMPDIR");
    const char *parent = chosen && access(chosen, W_OK) == 0 ? chosen : P_tmpdir;
    AUTO_FREE char *folder = xasprintf("%s/cellbridge-iopub-XXXXXX", parent);
    if (!mkdtemp(folder))
        return error_errno(err, errno, "make a folder in %s", parent);
    AUTO_FD int dir = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    endpoint->listener = unix_socket_listen(dir, SOCKET_NAME, NULL);
    endpoint->path_fd = openat(dir, SOCKET_NAME, O_PATH | O_CLOEXEC);
    /* The process may be another user by the time that it connects. */
    bool is_open = (endpoint->listener >= 0 && endpoint->path_fd >= 0 &&
                    fchmodat(dir, SOCKET_NAME, 0666, 0) == 0) ||
                   error_errno(err, errno, "make a socket in %s", folder);
    unlinkat(dir, SOCKET_NAME, 0);
    rmdir(folder);
    return is_open;
}

channel *iopub_endpoint_bind(iopub_endpoint endpoint, transport *t, session *s,
                             const connection_info *info, error *err)
{
    connection_info inner = *info;
    inner.transport = TRANSPORT_IPC;
    memcpy(inner.ip, SOCKET_NAME, sizeof SOCKET_NAME);
    channel_options options = {.listen_fd = endpoint.listener, .queue_limit = -1};
    return channel_bind(t, s, &inner, CHANNEL_IOPUB, &options, err);
}

iopub *iopub_new(uv_loop_t *loop, int listener, iopub_endpoint endpoint, channel_watch *publisher,
                 void (*on_change)(void *owner), void *owner)
{
    iopub *pub = xalloc(sizeof *pub);
    *pub = (iopub){
        .publisher = publisher, .listener = listener, .on_change = on_change, .owner = owner};
    pub->check = endpoint.check;
    pub->welcome = span_of(endpoint.is_encrypted ? "\aMESSAGE" : "iopub_welcome");
    snprintf(pub->publisher_path, sizeof pub->publisher_path, "/proc/self/fd/%d", endpoint.path_fd);
    uv_poll_init(loop, &pub->accepting, listener);
    pub->accepting.data = pub;
    uv_poll_start(&pub->accepting, UV_READABLE, on_acceptable);
    return pub;
}

void iopub_disconnect_all(iopub *pub)
{
    for (subscriber *s = LIST_FIRST(&pub->subscribers), *next; s; s = next) {
        next = LIST_NEXT(s, link);
        subscriber_free(s);
    }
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

bool iopub_send(iopub *pub, const message *msg, error *err)
{
    if (pub->count == 0)
        return true;
    const message_parts *parts = message_get_parts(msg);
    for (subscriber *s = LIST_FIRST(&pub->subscribers), *next; s; s = next) {
        next = LIST_NEXT(s, link);
        charge(s, message_parts_len(parts));
    }
    message_parts published = *parts;
    span topic = span_of(message_type(msg));
    published.routes = &topic;
    published.route_count = 1;
    return channel_send(channel_watch_sender(pub->publisher), &published, err);
}

size_t iopub_subscribers(const iopub *pub)
{
    return pub->count;
}

bool iopub_reaches_all(iopub *pub)
{
    admit_waiting(pub);
    const subscriber *s;
    LIST_FOREACH (s, &pub->subscribers, link) {
        if (!s->is_welcomed)
            return false;
    }
    return pub->count > 0;
}
