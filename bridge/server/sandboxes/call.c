#include "server/sandboxes/call.h"

#include "base/alloc.h"
#include "server/sandboxes/cluster/stay.h"
#include "server/sandboxes/private.h"

typedef struct {
    uv_timer_t timer;
    peer *connection;
    sandbox_done done;
    void *data;
} call;

int sandbox_connect(sandbox *s, sandbox_service service, error *err)
{
    if (sandbox_has_moved(s) && !s->watch) {
        const cluster_hooks *hooks = cluster_get_hooks(cluster_of(s->registry));
        return hooks->connect_elsewhere(hooks->router, s->id, service, err);
    }
    int socket = isolation_connect(sandbox_isolation(s), s->dir, service, err);
    if (socket < 0 && errno == ECONNREFUSED)
        error_format(err, ERR_UNAVAILABLE, "sandbox %s was not found running", s->id);
    return socket;
}

peer *sandbox_take_spare(sandbox *s)
{
    return TAKE(s->spare);
}

static void on_spare_frame(void *owner, frame *unasked)
{
    (void)unasked;
    peer_free(sandbox_take_spare(owner));
}

static void on_spare_close(void *owner, const error *why)
{
    (void)why;
    peer_free(sandbox_take_spare(owner));
}

int sandbox_connect_history(const sandbox *s, error *err)
{
    return isolation_connect_history(sandbox_isolation(s), sandbox_place(s), err);
}

void sandbox_keep_spare(sandbox *s, peer **p)
{
    static const peer_handlers handlers = {.on_frame = on_spare_frame, .on_close = on_spare_close};
    if (s->spare || !s->watch) {
        peer_free(TAKE(*p));
        return;
    }
    s->spare = TAKE(*p);
    peer_set_handlers(s->spare, &handlers, s);
}

static void release(uv_handle_t *timer)
{
    free(timer->data);
}

static void finish(call *c, json_t *result, const error *err)
{
    peer_free(c->connection);
    uv_close((uv_handle_t *)&c->timer, release);
    c->done(c->data, result, err);
}

static void on_frame(void *owner, frame *f)
{
    if (f->kind != FRAME_END && f->kind != FRAME_ERROR)
        return;
    error err = {0};
    AUTO_JSON json_t *result = frame_json(f, &err);
    finish(owner, result, result ? NULL : &err);
}

static void on_close(void *owner, const error *why)
{
    error err;
    error_format(&err, ERR_UNAVAILABLE, "the sandbox ended before it answered: %s", why->message);
    finish(owner, NULL, &err);
}

static void on_timeout(uv_timer_t *timer)
{
    error err;
    error_format(&err, ERR_TIMEOUT, "the sandbox did not answer in time");
    finish(timer->data, NULL, &err);
}

void sandbox_call_on(sandbox *s, int socket, const json_t *request, uint64_t timeout_ms,
                     sandbox_done done, void *data)
{
    static const peer_handlers handlers = {
        .on_frame = on_frame, .on_close = on_close, .max_frame_len = 16 * MIB};
    call *c = xalloc(sizeof *c);
    c->done = done;
    c->data = data;
    c->connection = peer_new(s->registry->loop, socket, &handlers, c);
    peer_send_json(c->connection, FRAME_JSON, request);
    uv_timer_init(s->registry->loop, &c->timer);
    c->timer.data = c;
    uv_timer_start(&c->timer, on_timeout, timeout_ms ? timeout_ms : SANDBOX_CALL_TIMEOUT_MS, 0);
}

void sandbox_call(sandbox *s, sandbox_service service, const json_t *request, uint64_t timeout_ms,
                  sandbox_done done, void *data)
{
    error err = {0};
    int socket = sandbox_connect(s, service, &err);
    if (socket < 0)
        done(data, NULL, &err);
    else
        sandbox_call_on(s, socket, request, timeout_ms, done, data);
}

static void ignore_outcome(void *data, json_t *result, const error *err)
{
    (void)data;
    (void)result;
    (void)err;
}

void sandbox_tell(sandbox *s, const char *op)
{
    AUTO_JSON json_t *request = json_pack("{ss}", "op", op);
    sandbox_call(s, SANDBOX_SUPERVISOR, request, 0, ignore_outcome, NULL);
}
