#include "supervisor/call.h"

#include "base/alloc.h"
#include "base/log.h"
#include "protocol/supervisor.h"

#include <sys/socket.h>

enum { ACCEPT_RETRY_MS = 100 };

/* The linker gathers the SUPERVISOR_OP rows between these two. */
extern const call_op first_op[] __asm__("__start_supervisor_ops");
extern const call_op past_last_op[] __asm__("__stop_supervisor_ops");

typedef struct {
    int socket;
    uv_poll_t poll;
    uv_timer_t retry;
    context_list *contexts;
} call_listener;

struct call {
    context_list *contexts;
    peer *peer; /* NULL once the caller has left */
    json_t *request;
};

const json_t *call_request(const call *c)
{
    return c->request;
}

bool call_is_connected(const call *c)
{
    return c->peer != NULL;
}

context_list *call_contexts(const call *c)
{
    return c->contexts;
}

guest *call_guest(const call *c)
{
    return context_list_guest(c->contexts);
}

uv_loop_t *call_loop(const call *c)
{
    return guest_loop(call_guest(c));
}

context *call_context(const call *c, error *err)
{
    const char *id = NULL;
    const char *language = NULL;
    if (!json_field_string(c->request, "context_id", &id, err) ||
        !json_field_string(c->request, "language", &language, err))
        return NULL;
    if (id && language) {
        error_format(err, ERR_INVALID, "give either context_id or language, not both");
        return NULL;
    }
    return id ? context_list_find(c->contexts, id, err)
              : context_list_default(c->contexts, language, err);
}

peer *call_take_peer(call *c)
{
    peer *p = c->peer;
    json_decref(c->request);
    free(c);
    return p;
}

void call_reply(call *c, json_t *result)
{
    if (c->peer)
        peer_send_json(c->peer, FRAME_END, result);
    json_decref(result);
    peer_finish(call_take_peer(c));
}

void call_fail(call *c, const error *failure)
{
    if (c->peer)
        peer_send_error(c->peer, failure);
    peer_finish(call_take_peer(c));
}

static const call_op *find_op(const json_t *request, error *err)
{
    const char *name = json_get_string(request, "op");
    for (const call_op *op = first_op; name && op < past_last_op; op++) {
        if (strcmp(op->name, name) == 0)
            return op;
    }
    error_format(err, ERR_UNSUPPORTED,
                 "this sandbox's supervisor has no operation \"%.64s\": hibernate and resume the "
                 "sandbox to bring it up to date",
                 name ? name : "");
    return NULL;
}

static void on_frame(void *owner, frame *f)
{
    call *c = owner;
    if (c->request)
        return;
    error err;
    c->request = frame_json(f, &err);
    const call_op *op = c->request ? find_op(c->request, &err) : NULL;
    if (op)
        op->handle(c);
    else
        call_fail(c, &err);
}

static void on_close(void *owner, const error *why)
{
    call *c = owner;
    if (!c->request) {
        call_fail(c, why);
        return;
    }
    peer_free(TAKE(c->peer));
}

static const peer_handlers call_handlers = {
    .on_frame = on_frame, .on_close = on_close, .max_frame_len = SUPERVISOR_MAX_REQUEST_BYTES};

void call_await_next(context_list *contexts, peer *p)
{
    call *c = xalloc(sizeof *c);
    *c = (call){.contexts = contexts, .peer = p};
    peer_set_handlers(p, &call_handlers, c);
}

static void on_connection(uv_poll_t *poll, int status, int events);

static void resume_accepting(uv_timer_t *timer)
{
    call_listener *l = timer->data;
    uv_poll_start(&l->poll, UV_READABLE, on_connection);
}

static void on_connection(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    call_listener *l = poll->data;
    int connection = accept4(l->socket, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (connection >= 0) {
        call_await_next(l->contexts, peer_new(poll->loop, connection, &call_handlers, NULL));
    } else if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
        log_warning("call_not_accepted", "cause", strerror(errno));
        uv_poll_stop(poll);
        uv_timer_start(&l->retry, resume_accepting, ACCEPT_RETRY_MS, 0);
    }
}

void call_listen(int listener, context_list *contexts)
{
    uv_loop_t *loop = guest_loop(context_list_guest(contexts));
    call_listener *l = xalloc(sizeof *l);
    *l = (call_listener){.socket = listener, .contexts = contexts};
    uv_poll_init(loop, &l->poll, listener);
    uv_timer_init(loop, &l->retry);
    l->poll.data = l->retry.data = l;
    resume_accepting(&l->retry);
}
