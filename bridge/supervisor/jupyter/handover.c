/* Receives the listening sockets for a front from the program that made them. See protocol.h. */
#include "base/alloc.h"
#include "supervisor/call.h"
#include "supervisor/jupyter/front.h"
#include "supervisor/jupyter/protocol.h"

#include <sys/socket.h>

enum { HANDOVER_TIMEOUT_MS = 60 * 1000 };

typedef struct {
    roster *contexts;
    json_t *request;
    peer *other; /* first the server, then the program */
    uv_timer_t deadline;
} handover;

static void on_closed(uv_handle_t *deadline)
{
    free(deadline->data);
}

static void handover_free(handover *h)
{
    if (h->other)
        peer_finish(h->other);
    json_decref(h->request);
    uv_close((uv_handle_t *)&h->deadline, on_closed);
}

static void on_close(void *owner, const error *why)
{
    (void)why;
    handover_free(owner);
}

static void on_deadline(uv_timer_t *deadline)
{
    handover_free(deadline->data);
}

/* libzmq aborts if it is given anything else. */
static bool check_listeners(const fd_list *listeners, error *err)
{
    bool are_listening = listeners->count == CHANNEL_COUNT;
    for (size_t i = 0; are_listening && i < listeners->count; i++) {
        int listens = 0;
        getsockopt(listeners->fds[i], SOL_SOCKET, SO_ACCEPTCONN, &listens,
                   &(socklen_t){sizeof listens});
        are_listening = listens;
    }
    return are_listening || error_set(err, ERR_INVALID, "expected five listening sockets");
}

static front *open_front(handover *h, frame *f, error *err)
{
    connection_info info;
    if (!connection_parse(f->payload, &info, err) || !check_listeners(&f->fds, err))
        return NULL;
    context *ctx = roster_find(h->contexts, json_get_string(h->request, "context_id"), err);
    return ctx ? front_open(h->contexts, ctx, &info, &f->fds, err) : NULL;
}

static void on_listeners(void *owner, frame *f)
{
    handover *h = owner;
    error err;
    front *opened = open_front(h, f, &err);
    if (opened)
        peer_send_json(h->other, FRAME_JSON, NULL);
    else
        peer_send_error(h->other, &err);
    if (opened && json_is_true(json_object_get(h->request, "held")))
        front_hold(opened, &h->other);
    handover_free(h);
}

static void send_member(peer *to, frame_kind kind, const json_t *object, const char *key)
{
    AUTO_JSON json_t *member = json_pack("{s:O?}", key, json_object_get(object, key));
    peer_send_json(to, kind, member);
}

static void on_program_connection(void *owner, frame *f)
{
    static const peer_handlers from_program = {
        .on_frame = on_listeners, .on_close = on_close, .accepts_fds = true};
    handover *h = owner;
    if (f->fds.count != 1) {
        handover_free(h);
        return;
    }
    peer *server = h->other;
    h->other = peer_new(h->deadline.loop, TAKE_FD(f->fds.fds[0]), &from_program, h);
    send_member(h->other, FRAME_JSON, h->request, "secret");
    send_member(server, FRAME_END, h->request, "context_id");
    peer_finish(server);
}

static void begin_handover(call *c)
{
    static const peer_handlers from_server = {
        .on_frame = on_program_connection, .on_close = on_close, .accepts_fds = true};
    error err;
    context *ctx = call_context(c, &err);
    if (!ctx) {
        call_fail(c, &err);
        return;
    }
    handover *h = xalloc(sizeof *h);
    *h = (handover){call_roster(c), .request = json_deep_copy(call_request(c))};
    json_object_set_new(h->request, "context_id", json_string(context_id(ctx)));
    uv_timer_init(call_loop(c), &h->deadline);
    h->deadline.data = h;
    uv_timer_start(&h->deadline, on_deadline, HANDOVER_TIMEOUT_MS, 0);
    h->other = call_take_peer(c);
    peer_set_handlers(h->other, &from_server, h);
    peer_send_json(h->other, FRAME_JSON, NULL);
}

SUPERVISOR_OP(OP_JUPYTER_FRONT, begin_handover);
