#include "base/alloc.h"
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
    if (context_is_ready(ctx))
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

void attachment_ref(attachment *a)
{
    a->uses++;
}

void attachment_unref(attachment *a)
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
    a->is_freed = true;
    attachment_unref(a);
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
        attachment_unref(a);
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
            if (!p->is_sent || !message_is_child(reply, p->msg))
                continue;
            a->uses++;
            attachment_deliver(a, kind, reply, p->msg);
            drop_pending(a, p);
            attachment_unref(a);
            return;
        }
    }
}

/* Clients wait for a reply and for `idle`. Where no kernel will send them, we do. */
static message *compose(context *ctx, const message *request, const char *type, json_t *content)
{
    AUTO_JSON json_t *owned = content;
    AUTO_BUFFER buffer header = {0};
    AUTO_BUFFER buffer text = {0};
    session_write_header(ctx->shared->session, type, 0, &header, NULL);
    json_write(&text, owned);
    return message_new(
        &(message_parts){.header = buffer_span(&header),
                         .parent = request ? message_get_parts(request)->header : SPAN("{}"),
                         .metadata = SPAN("{}"),
                         .content = buffer_span(&text)},
        NULL);
}

static void publish(context *ctx, const message *request, const char *type, json_t *content)
{
    message *msg = compose(ctx, request, type, content);
    if (msg)
        attachments_broadcast(ctx, msg);
    message_free(msg);
}

void attachments_publish_status(context *ctx, const message *request, const char *state)
{
    if (!LIST_EMPTY(&ctx->attachments))
        publish(ctx, request, "status", json_pack("{ss}", "execution_state", state));
}

void attachments_publish_stream(context *ctx, const message *request, bool is_stderr, span text)
{
    if (!LIST_EMPTY(&ctx->attachments))
        publish(ctx, request, "stream",
                json_pack("{ss so}", "name", is_stderr ? "stderr" : "stdout", "text",
                          json_from_text(text)));
}

static void send_reply(context *ctx, attachment *asker, channel_kind kind, const message *request,
                       const char *type, json_t *content)
{
    message *msg = compose(ctx, request, type, content);
    if (msg)
        attachment_deliver(asker, kind, msg, request);
    message_free(msg);
}

static json_t *error_content(const ending *end)
{
    AUTO_BUFFER buffer line = {0};
    buffer_printf(&line, "%s: %.*s", end->error_name, SPAN_ARGS(end->error_value));
    return json_pack("{ss so s[o]}", "ename", end->error_name, "evalue",
                     json_from_text(end->error_value), "traceback",
                     json_from_text(buffer_span(&line)));
}

void attachments_end_execution(execution *e, const ending *end)
{
    context *ctx = e->context;
    if (LIST_EMPTY(&ctx->attachments) || (!e->asker && !e->is_taken_up))
        return;
    if (!e->is_taken_up)
        attachments_publish_status(ctx, e->request, "busy");
    AUTO_JSON json_t *reply = end ? error_content(end) : json_object();
    if (end)
        publish(ctx, e->request, "error", json_incref(reply));
    json_object_set_new(reply, "status", json_string(end ? "error" : "aborted"));
    json_object_set_new(
        reply, "execution_count",
        json_integer(e->execution_count ? e->execution_count : ctx->execution_count));
    if (!e->reply)
        send_reply(ctx, e->asker, e->channel, e->request, "execute_reply", TAKE(reply));
    attachments_publish_status(ctx, e->request, "idle");
}

void attachment_answer(attachment *a, channel_kind kind, const message *request, const char *type,
                       json_t *content)
{
    a->uses++;
    attachments_publish_status(a->context, request, "busy");
    send_reply(a->context, a, kind, request, type, content);
    attachments_publish_status(a->context, request, "idle");
    attachment_unref(a);
}

void attachment_refuse(attachment *a, channel_kind kind, const message *msg, const error *why)
{
    log_warning("jupyter_message_refused", "context", a->context->id, "cause", why->message);
    char reply_type[MESSAGE_ID_SIZE];
    if (!message_reply_type(msg, reply_type))
        return;
    attachment_answer(a, kind, msg, reply_type,
                      json_pack("{ss ss so s[]}", "status", "error", "ename", "RequestRefused",
                                "evalue", json_from_text(span_of(why->message)), "traceback"));
}

static void send_pending(attachment *a, pending *p)
{
    error err;
    p->is_sent = kernel_client_send(a->context->kernel, p->kind, p->msg, &err);
    if (message_is(p->msg, "comm_msg"))
        saver_note_change(a->context);
    if (!p->is_sent)
        attachment_refuse(a, p->kind, p->msg, &err);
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
        attachment_refuse(a, p->kind, p->msg, why);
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

bool attachment_forward(attachment *a, channel_kind kind, message **msg, error *err)
{
    size_t bytes = message_bytes(*msg);
    if (!make_room(a, bytes, err))
        return false;
    pending *p = xalloc(sizeof *p);
    *p = (pending){.kind = kind, .msg = TAKE(*msg)};
    TAILQ_INSERT_TAIL(&a->pending, p, link);
    a->pending_count++;
    a->pending_bytes += bytes;
    if (context_is_ready(a->context))
        send_pending(a, p);
    return true;
}

json_t *attachment_confirm_shutdown(attachment *a, channel_kind kind, const message *request)
{
    json_slice restart = json_scan_member(message_get_parts(request)->content, "restart");
    json_t *content =
        json_pack("{ss sb}", "status", "ok", "restart", span_is(restart.text, "true"));
    attachment_answer(a, kind, request, "shutdown_reply", json_incref(content));
    return content;
}
