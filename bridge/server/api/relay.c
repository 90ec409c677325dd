#include "server/api/relay.h"

#include "base/alloc.h"
#include "server/api/cluster/router.h"
#include "server/sandboxes/lifecycle.h"
#include "server/sandboxes/wake_check.h"

enum { BODY_HIGH_WATER = 256 * 1024 };

struct relay {
    api_request *request;
    const relay_style *style;
    peer_handlers handlers;
    peer *peer; /* NULL once the call has ended, and while it waits for a wake */
    bool begun;
    bool answered;
    bool body_ended;
    bool awaits_wake;
    bool has_resumed;
    unsigned vain_attempts; /* see wake_check */
    unsigned boots;
    span keepalive;
    uint64_t idle_ms;
    /* One timer serves both. Loop times; 0 is never. */
    uv_timer_t timer;
    uint64_t answer_due_ms;
    uint64_t keepalive_due_ms;
};

static void release(uv_handle_t *timer)
{
    free(timer->data);
}

/* The memory goes on a later turn, since a hook further up the stack may hold the relay. */
static void close_relay(relay *r)
{
    peer_free(TAKE(r->peer));
    uv_close((uv_handle_t *)&r->timer, release);
}

static void fail_request(relay *r, const error *err)
{
    if (r->begun)
        http_abort(r->request->http);
    else
        api_fail(r->request, err);
}

static void lose_sandbox(relay *r)
{
    error err;
    if (r->request->sandbox)
        error_format(&err, ERR_UNAVAILABLE,
                     "sandbox %s was not found running: it ended in mid-call",
                     sandbox_id(r->request->sandbox));
    else
        error_format(&err, ERR_UNAVAILABLE, "the process that served the call has ended");
    fail_request(r, &err);
    close_relay(r);
}

static void relay_fail(relay *r, const error *err)
{
    if (!r->peer)
        return;
    (r->style->on_error ?: fail_request)(r, err);
    close_relay(r);
}

static void on_timer(uv_timer_t *timer);

static void set_timer(relay *r)
{
    uint64_t due = r->answer_due_ms;
    if (due == 0 || (r->keepalive_due_ms > 0 && r->keepalive_due_ms < due))
        due = r->keepalive_due_ms;
    uint64_t now = uv_now(r->timer.loop);
    if (due > 0)
        uv_timer_start(&r->timer, on_timer, due > now ? due - now : 0, 0);
}

static void put_off_keepalive(relay *r)
{
    if (r->idle_ms > 0)
        r->keepalive_due_ms = uv_now(r->timer.loop) + r->idle_ms;
}

static void resume(relay *r)
{
    sandbox *s = r->request->sandbox;
    int socket = sandbox_connect(s, r->style->service, NULL);
    if (socket < 0)
        return;
    r->awaits_wake = false;
    r->has_resumed = true;
    r->answer_due_ms = 0;
    r->peer = peer_new(r->timer.loop, socket, &r->handlers, r);
    if (!r->style->on_resume(r, TAKE_VALUE(r->boots, sandbox_boots(s)) == sandbox_boots(s)))
        close_relay(r);
}

/* One that crashed is started again, since only its next supervisor can say what happened. */
static void check_for_wake(relay *r)
{
    sandbox *s = r->request->sandbox;
    wake_outlook outlook = wake_check(s, &r->vain_attempts);
    r->answer_due_ms = uv_now(r->timer.loop) + WAKE_CHECK_MS;
    if (outlook == WAKE_HOPELESS)
        lose_sandbox(r);
    else if (outlook == WAKE_DOWN && !sandbox_has_moved(s))
        lifecycle_ensure_running(s, NULL, NULL);
    else if (outlook != WAKE_AWAITED)
        resume(r);
}

static void on_timer(uv_timer_t *timer)
{
    relay *r = timer->data;
    uint64_t now = uv_now(timer->loop);
    if (r->awaits_wake && r->answer_due_ms <= now)
        check_for_wake(r);
    if (uv_is_closing((uv_handle_t *)timer))
        return;
    if (r->answer_due_ms > 0 && r->answer_due_ms <= now) {
        error err;
        error_format(&err, ERR_TIMEOUT, "the sandbox did not answer in time");
        relay_fail(r, &err);
        return;
    }
    if (r->keepalive_due_ms > 0 && r->keepalive_due_ms <= now) {
        if (r->begun && !http_stream_full(r->request->http))
            http_stream_write(r->request->http, r->keepalive);
        put_off_keepalive(r);
    }
    set_timer(r);
}

static void await_answer(relay *r)
{
    if (!r->peer || r->answered || r->style->waits_for_ever)
        return;
    r->answer_due_ms = uv_now(r->timer.loop) + (r->style->timeout_ms ?: SANDBOX_CALL_TIMEOUT_MS);
    set_timer(r);
}

static void end_by_default(relay *r, frame *result)
{
    http_request *http = r->request->http;
    int status = r->style->status ?: 200;
    error err;
    if (r->begun) {
        http_stream_end(http);
    } else if (status == 204) {
        http_reply_empty(http, status);
    } else if (r->style->service == SANDBOX_SUPERVISOR) {
        http_reply(http, status, "application/json", result->payload);
    } else {
        json_t *checked = frame_json(result, &err);
        if (checked)
            api_reply(r->request, status, checked);
        else
            api_refuse(r->request, ERR_INTERNAL, "the sandbox's answer: %s", err.message);
    }
}

static void on_frame(void *owner, frame *f)
{
    relay *r = owner;
    if (r->request->sandbox && sandbox_get_state(r->request->sandbox) == SANDBOX_KILLED) {
        lose_sandbox(r);
        return;
    }
    r->answered = true;
    r->vain_attempts = 0;
    r->answer_due_ms = 0;
    error err;
    switch (f->kind) {
    case FRAME_JSON:
        if (r->style->on_json)
            r->style->on_json(r, f);
        break;
    case FRAME_DATA:
        (r->style->on_data ?: relay_write)(r, f->payload);
        break;
    case FRAME_END:
        if (r->style->keeps_connection && !r->has_resumed)
            sandbox_keep_spare(r->request->sandbox, &r->peer);
        (r->style->on_end ?: end_by_default)(r, f);
        close_relay(r);
        break;
    case FRAME_ERROR:
        frame_error(f, &err);
        relay_fail(r, &err);
        break;
    }
    if (r->peer && r->begun && http_stream_full(r->request->http))
        peer_pause(r->peer);
}

static void on_sandbox_drain(void *owner)
{
    relay *r = owner;
    if (!r->style->sends_body || r->body_ended)
        return;
    r->answer_due_ms = 0;
    http_body_resume(r->request->http);
}

static void on_sandbox_close(void *owner, const error *why)
{
    (void)why;
    relay *r = owner;
    if (!r->begun || !r->style->on_resume || !sandbox_saves_memory(r->request->sandbox)) {
        lose_sandbox(r);
        return;
    }
    peer_free(TAKE(r->peer));
    r->awaits_wake = true;
    r->answer_due_ms = uv_now(r->timer.loop) + WAKE_CHECK_MS;
    set_timer(r);
}

static void on_body(void *data, span bytes)
{
    relay *r = data;
    if (r->style->on_body)
        r->style->on_body(r, bytes);
    else
        peer_send(r->peer, FRAME_DATA, bytes);
    if (r->peer && peer_pending(r->peer) > BODY_HIGH_WATER) {
        http_body_pause(r->request->http);
        await_answer(r);
    }
}

static void on_body_end(void *data)
{
    relay *r = data;
    r->body_ended = true;
    if (r->style->on_body_end)
        r->style->on_body_end(r);
    else
        peer_send_json(r->peer, FRAME_END, NULL);
    await_answer(r);
}

static void on_caller_drain(void *data)
{
    const relay *r = data;
    if (r->peer)
        peer_resume(r->peer);
}

static void on_caller_gone(void *data)
{
    relay *r = data;
    const router *cluster = r->request->api->router;
    if (r->style->on_disconnect && r->peer &&
        !(cluster && router_may_have_dropped(cluster, r->request->http))) {
        r->style->on_disconnect(r);
        peer_finish(TAKE(r->peer));
    }
    http_abort(r->request->http);
    close_relay(r);
}

/* It has no handlers yet. */
static peer *open_connection(const api_request *request, const relay_style *style, error *err)
{
    peer *spare = style->keeps_connection ? sandbox_take_spare(request->sandbox) : NULL;
    if (spare)
        return spare;
    int socket = sandbox_connect(request->sandbox, style->service, err);
    return socket < 0 ? NULL : peer_new(request->api->loop, socket, NULL, NULL);
}

relay *relay_start(api_request *request, const relay_style *style, json_t *call)
{
    AUTO_JSON json_t *opening = call;
    error err;
    peer *connection = open_connection(request, style, &err);
    if (!connection) {
        api_fail(request, &err);
        return NULL;
    }
    return relay_start_on(request, style, TAKE(opening), connection);
}

relay *relay_start_on(api_request *request, const relay_style *style, json_t *call,
                      peer *connection)
{
    static const http_events events = {on_body, on_body_end, on_caller_drain, on_caller_gone};
    AUTO_JSON json_t *opening = call;
    relay *r = xalloc(sizeof *r);
    r->request = request;
    r->style = style;
    r->boots = request->sandbox ? sandbox_boots(request->sandbox) : 0;
    r->handlers = (peer_handlers){on_frame, on_sandbox_drain, on_sandbox_close,
                                  .max_frame_len = style->max_frame_len ?: 16 * MIB};
    /* Or a slow caller would keep a sleep from being noticed, and the work would run on unfollowed.
     */
    r->handlers.drains_at_close = style->on_resume && sandbox_saves_memory(request->sandbox);
    r->peer = connection;
    peer_set_handlers(r->peer, &r->handlers, r);
    uv_timer_init(request->api->loop, &r->timer);
    r->timer.data = r;
    peer_send_json(r->peer, FRAME_JSON, opening);
    http_watch(request->http, &events, r);
    if (style->sends_body)
        http_body_resume(request->http);
    else
        await_answer(r);
    return r;
}

api_request *relay_request(const relay *r)
{
    return r->request;
}

peer *relay_peer(const relay *r)
{
    return r->peer;
}

void relay_begin(relay *r, uint64_t length)
{
    r->begun = true;
    http_stream_begin(r->request->http, r->style->status ?: 200,
                      r->style->content_type ?: "application/json", length);
}

bool relay_has_begun(const relay *r)
{
    return r->begun;
}

void relay_write(relay *r, span bytes)
{
    if (!r->begun)
        relay_begin(r, HTTP_UNKNOWN_LENGTH);
    http_stream_write(r->request->http, bytes);
    put_off_keepalive(r);
}

void relay_keep_alive(relay *r, span bytes, uint64_t idle_ms)
{
    r->keepalive = bytes;
    r->idle_ms = idle_ms;
    r->keepalive_due_ms = 0;
    put_off_keepalive(r);
    set_timer(r);
}
