/* Takes each shell request to the subshell that its header names, and each reply back.
 *
 * With no children, the parent reads the channel itself, one request at a time. With some, whoever
 * uses the channel empties it into the inboxes, since any use may swallow its signal. */
#include "core/content.h"
#include "core/kernel_private.h"

#include <poll.h>
#include <sys/eventfd.h>

/* A notebook sends its cells in a burst, and the first can fail before the last has arrived. */
enum { BURST_GAP_MS = 2 };

/* When an inbox holds this much, the rest stays with ZeroMQ, which pushes back on the clients. */
enum { MAX_WAITING = 100 * 1000, MAX_WAITING_BYTES = MESSAGE_MAX_BYTES };

static channel *shell_channel(const kernel *k)
{
    return k->endpoints.channels[CHANNEL_SHELL];
}

static void refuse_unknown(kernel *k, const message *request)
{
    AUTO_BUFFER buffer content = {0};
    content_write_unknown_subshell(&content);
    span header = message_get_parts(request)->header;
    output_status(k->output, header, "busy");
    endpoints_reply(&k->endpoints, CHANNEL_SHELL, request, SPAN(""), buffer_span(&content));
    output_status(k->output, header, "idle");
}

static void deliver(kernel *k, message **request)
{
    subshell *s = &k->parent;
    json_slice id = message_subshell_id(*request);
    if (id.text.len > 0)
        s = subshell_find(k, id);
    /* JupyterLab goes on naming the subshell of a kernel that was replaced while it slept. */
    if (!s && message_is_comm(*request))
        s = &k->parent;
    if (!s) {
        refuse_unknown(k, *request);
        return;
    }
    inbox_add(&s->waiting, request);
    if (s != subshell_current() || s->request)
        eventfd_write(s->wake_fd, 1);
}

static bool is_full(const inbox *box)
{
    return box->count >= MAX_WAITING || box->bytes >= MAX_WAITING_BYTES;
}

static bool any_inbox_is_full(const kernel *k)
{
    const subshell *s = LIST_FIRST(&k->children);
    while (s && !is_full(&s->waiting))
        s = LIST_NEXT(s, link);
    return s || is_full(&k->parent.waiting);
}

static bool route_one(kernel *k)
{
    if (any_inbox_is_full(k)) {
        /* Or its descriptor would stay readable. */
        channel_has_input(shell_channel(k));
        return false;
    }
    AUTO_MESSAGE message *request = channel_receive(shell_channel(k));
    if (!request)
        return false;
    deliver(k, &request);
    return true;
}

static void route_all(kernel *k)
{
    while (route_one(k))
        continue;
}

bool router_run(kernel *k)
{
    pthread_mutex_lock(&k->shell_lock);
    bool has_children = k->named_children > 0;
    if (has_children)
        route_all(k);
    pthread_mutex_unlock(&k->shell_lock);
    return has_children;
}

message *router_take(subshell *s, bool *is_aborted, bool *is_last)
{
    kernel *k = s->kernel;
    pthread_mutex_lock(&k->shell_lock);
    if (s->channel == CHANNEL_SHELL) {
        while ((k->named_children > 0 || s->waiting.count == 0) && route_one(k))
            continue;
    }
    message *request = inbox_take(&s->waiting, is_aborted);
    *is_last = s->is_deleted;
    pthread_mutex_unlock(&k->shell_lock);
    return request;
}

message *router_take_comm(subshell *s)
{
    pthread_mutex_lock(&s->kernel->shell_lock);
    route_all(s->kernel);
    message *request = inbox_take_comm(&s->waiting);
    pthread_mutex_unlock(&s->kernel->shell_lock);
    return request;
}

void router_abort_waiting(subshell *s)
{
    kernel *k = s->kernel;
    struct pollfd arrivals[] = {{.fd = channel_fd(shell_channel(k)), .events = POLLIN},
                                {.fd = s->wake_fd, .events = POLLIN}};
    /* A supervisor aborts the parent's cells itself. */
    bool waits = !k->bridged || s != &k->parent;
    bool has_more;
    do {
        pthread_mutex_lock(&k->shell_lock);
        route_all(k);
        inbox_abort(&s->waiting);
        eventfd_read(s->wake_fd, &(eventfd_t){0});
        has_more = waits && !any_inbox_is_full(k);
        pthread_mutex_unlock(&k->shell_lock);
    } while (has_more && poll(arrivals, ARRAY_LEN(arrivals), BURST_GAP_MS) > 0);
}

void router_reply(kernel *k, channel_kind kind, const message *request, span metadata, span content)
{
    if (kernel_in_forked_child())
        return;
    pthread_mutex_t *lock = kind == CHANNEL_SHELL ? &k->shell_lock : &k->control_lock;
    pthread_mutex_lock(lock);
    endpoints_reply(&k->endpoints, kind, request, metadata, content);
    if (kind == CHANNEL_CONTROL && channel_has_input(k->endpoints.channels[kind]))
        eventfd_write(k->service_wake_fd, 1);
    if (kind == CHANNEL_SHELL && (k->named_children > 0 || subshell_current() != &k->parent))
        route_all(k);
    pthread_mutex_unlock(lock);
}

void kernel_reply(kernel *k, const message *request, span content)
{
    const subshell *s = subshell_current();
    router_reply(k, s ? s->channel : CHANNEL_SHELL, request, SPAN(""), content);
}
