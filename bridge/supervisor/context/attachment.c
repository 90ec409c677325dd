#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "supervisor/context/internal.h"

enum { MAX_PENDING = 1024, MAX_PENDING_BYTES = 256 * 1024 * 1024 };

/* A message that waits for a kernel, or a request that waits for its reply. */
typedef struct pending {
    TAILQ_ENTRY(pending) link;
    channel_kind kind;
    message *msg;
    bool is_sent;
} pending;

struct attachment {
    LIST_ENTRY(attachment) link;
    context *context;
    const attachment_handlers *handlers;
    void *owner;
    TAILQ_HEAD(, pending) pending;
    size_t pending_count;
    size_t pending_bytes;
    /* The owner may free it from a callback, while a caller further up still uses it. */
    int uses;
    bool is_freed;
};

attachment *attachment_new(context *ctx, const attachment_handlers *handlers, void *owner)
{
    attachment *a = xalloc(sizeof *a);
    *a = (attachment){.context = ctx, .handlers = handlers, .owner = owner, .uses = 1};
    TAILQ_INIT(&a->pending);
    LIST_INSERT_HEAD(&ctx->attachments, a, link);
    if (ctx->phase == PHASE_READY)
        kernel_client_open_stdin(ctx->kernel);
    return a;
}

static size_t message_bytes(const message *msg)
{
    return message_parts_len(message_get_parts(msg));
}

static void drop_pending(attachment *a, pending *p)
{
    TAILQ_REMOVE(&a->pending, p, link);
    a->pending_count--;
    a->pending_bytes -= message_bytes(p->msg);
    message_free(p->msg);
    free(p);
}

static void release(attachment *a)
{
    if (--a->uses > 0)
        return;
    LIST_REMOVE(a, link);
    for (pending *p = TAILQ_FIRST(&a->pending), *next; p; p = next) {
        next = TAILQ_NEXT(p, link);
        drop_pending(a, p);
    }
    free(a);
}

void attachment_free(attachment *a)
{
    if (!a)
        return;
    a->is_freed = true;
    queue_forget_asker(a->context, a);
    release(a);
}

size_t attachments_count(const context *ctx)
{
    size_t count = 0;
    const attachment *a;
    LIST_FOREACH (a, &ctx->attachments, link)
        count += !a->is_freed;
    return count;
}

void attachment_deliver(attachment *a, channel_kind kind, const message *msg,
                        const message *request)
{
    if (a && !a->is_freed)
        a->handlers->on_message(a->owner, kind, msg, request);
}

static void visit_all(context *ctx, void (*visit)(attachment *a, const void *data),
                      const void *data)
{
    for (attachment *a = LIST_FIRST(&ctx->attachments), *next; a; a = next) {
        a->uses++;
        visit(a, data);
        next = LIST_NEXT(a, link);
        release(a);
    }
}

static void deliver_iopub(attachment *a, const void *msg)
{
    attachment_deliver(a, CHANNEL_IOPUB, msg, NULL);
}

void attachments_broadcast(context *ctx, const message *msg)
{
    visit_all(ctx, deliver_iopub, msg);
}

void attachments_route_reply(context *ctx, channel_kind kind, const message *reply)
{
    attachment *a;
    pending *p;
    LIST_FOREACH (a, &ctx->attachments, link) {
        TAILQ_FOREACH (p, &a->pending, link) {
            if (!p->is_sent || !dispatch_is_child(reply, p->msg))
                continue;
            a->uses++;
            attachment_deliver(a, kind, reply, p->msg);
            drop_pending(a, p);
            release(a);
            return;
        }
    }
}

/* In the kernel's place. Takes the reference to content. */
static void answer(attachment *a, channel_kind kind, const message *request, const char *type,
                   json_t *content)
{
    a->uses++;
    stand_in_status(a->context, request, "busy");
    stand_in_reply(a->context, a, kind, request, type, content);
    stand_in_status(a->context, request, "idle");
    release(a);
}

static void refuse(attachment *a, channel_kind kind, const message *msg, const error *why)
{
    log_warning("jupyter_message_refused", "context", a->context->id, "cause", why->message);
    char reply_type[MESSAGE_ID_SIZE];
    if (!message_reply_type(msg, reply_type))
        return;
    answer(a, kind, msg, reply_type,
           json_pack("{ss ss so s[]}", "status", "error", "ename", "RequestRefused", "evalue",
                     json_from_text(span_of(why->message)), "traceback"));
}

static void send_pending(attachment *a, pending *p)
{
    error err;
    p->is_sent = kernel_client_send(a->context->kernel, p->kind, p->msg, &err);
    if (message_is(p->msg, "comm_msg"))
        saver_note_change(a->context);
    if (!p->is_sent)
        refuse(a, p->kind, p->msg, &err);
    char reply_type[MESSAGE_ID_SIZE];
    if (!p->is_sent || !message_reply_type(p->msg, reply_type))
        drop_pending(a, p);
}

/* A request that the last kernel left unanswered is put to this one. */
static void send_all_pending(attachment *a, const void *unused)
{
    (void)unused;
    kernel_client_open_stdin(a->context->kernel);
    for (pending *p = TAILQ_FIRST(&a->pending), *next; p; p = next) {
        next = TAILQ_NEXT(p, link);
        send_pending(a, p);
    }
}

void attachments_note_ready(context *ctx)
{
    visit_all(ctx, send_all_pending, NULL);
}

static void refuse_all_pending(attachment *a, const void *why)
{
    for (pending *p = TAILQ_FIRST(&a->pending), *next; p; p = next) {
        next = TAILQ_NEXT(p, link);
        refuse(a, p->kind, p->msg, why);
        drop_pending(a, p);
    }
}

void attachments_note_failed_start(context *ctx)
{
    visit_all(ctx, refuse_all_pending, ctx->start_failure);
}

void attachments_close(context *ctx)
{
    for (attachment *a; (a = LIST_FIRST(&ctx->attachments));)
        a->handlers->on_closed(a->owner);
}

static bool make_room(attachment *a, size_t bytes, error *err)
{
    while (a->pending_count >= MAX_PENDING || a->pending_bytes + bytes > MAX_PENDING_BYTES) {
        /* A kernel never answers a request of a type that it does not know. */
        pending *oldest = TAILQ_FIRST(&a->pending);
        if (!oldest || !oldest->is_sent)
            return error_set(err, ERR_BUSY, "too many messages wait for the kernel to start");
        drop_pending(a, oldest);
    }
    return true;
}

static bool forward(attachment *a, channel_kind kind, message **msg, error *err)
{
    size_t bytes = message_bytes(*msg);
    if (!make_room(a, bytes, err))
        return false;
    pending *p = xalloc(sizeof *p);
    *p = (pending){.kind = kind, .msg = TAKE(*msg)};
    TAILQ_INSERT_TAIL(&a->pending, p, link);
    a->pending_count++;
    a->pending_bytes += bytes;
    if (a->context->phase == PHASE_READY)
        send_pending(a, p);
    else
        context_start(a->context);
    return true;
}

static bool forward_input(attachment *a, const message *msg, error *err)
{
    context *ctx = a->context;
    execution *e = ctx->queue.running;
    /* A late or stray answer would be taken for the answer to the next prompt. */
    if (ctx->phase != PHASE_READY || !e || e->asker != a || !e->awaits_input)
        return true;
    e->awaits_input = false;
    return kernel_client_send(ctx->kernel, CHANNEL_STDIN, msg, err);
}

json_t *attachment_confirm_shutdown(attachment *a, channel_kind kind, const message *request)
{
    json_slice restart = json_scan_member(message_get_parts(request)->content, "restart");
    json_t *content =
        json_pack("{ss sb}", "status", "ok", "restart", span_is(restart.text, "true"));
    answer(a, kind, request, "shutdown_reply", json_incref(content));
    return content;
}

static bool route(attachment *a, channel_kind kind, message **msg, error *err)
{
    if (kind == CHANNEL_STDIN)
        return forward_input(a, *msg, err);
    if (kind != CHANNEL_SHELL && kind != CHANNEL_CONTROL)
        return error_set(err, ERR_INVALID, "a client cannot send on %s", channel_name(kind));
    if (message_is(*msg, "checkpoint_request") || message_is(*msg, "restore_request"))
        return error_set(err, ERR_INVALID, "%s is for the bridge alone", message_type(*msg));
    if (message_is(*msg, "execute_request"))
        return submission_from_client(a->context, a, *msg, err);
    if (message_is(*msg, "interrupt_request")) {
        context_interrupt(a->context);
        answer(a, kind, *msg, "interrupt_reply", json_pack("{ss}", "status", "ok"));
    } else if (message_is(*msg, "shutdown_request")) {
        context_restart(a->context);
        json_decref(attachment_confirm_shutdown(a, kind, *msg));
    } else {
        return forward(a, kind, msg, err);
    }
    return true;
}

void attachment_send(attachment *a, channel_kind kind, message **msg)
{
    a->uses++;
    a->context->last_activity_ms = clock_epoch_ms();
    resource_watch_wake(a->context->commons->watch);
    error err;
    if (!route(a, kind, msg, &err))
        refuse(a, kind, *msg, &err);
    message_free(TAKE(*msg));
    release(a);
}
