/* Jupyter clients wait for a reply and for `idle`. Where the kernel is dead or was never asked,
 * these messages come from us. */
#include "supervisor/context/internal.h"

static message *compose(context *ctx, const message *request, const char *type, json_t *content)
{
    AUTO_JSON json_t *owned = content;
    AUTO_BUFFER buffer header = {0};
    AUTO_BUFFER buffer text = {0};
    session_write_header(ctx->commons->session, type, 0, &header, NULL);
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

void stand_in_status(context *ctx, const message *request, const char *state)
{
    if (!LIST_EMPTY(&ctx->attachments))
        publish(ctx, request, "status", json_pack("{ss}", "execution_state", state));
}

void stand_in_stream(context *ctx, const message *request, bool is_stderr, span text)
{
    if (!LIST_EMPTY(&ctx->attachments))
        publish(ctx, request, "stream",
                json_pack("{ss so}", "name", is_stderr ? "stderr" : "stdout", "text",
                          json_from_text(text)));
}

void stand_in_reply(context *ctx, attachment *asker, channel_kind kind, const message *request,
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

void stand_in_end_execution(execution *e, const ending *end)
{
    context *ctx = e->context;
    if (LIST_EMPTY(&ctx->attachments) || (!e->asker && !e->is_taken_up))
        return;
    if (!e->is_taken_up)
        stand_in_status(ctx, e->request, "busy");
    AUTO_JSON json_t *reply = end ? error_content(end) : json_object();
    if (end)
        publish(ctx, e->request, "error", json_incref(reply));
    json_object_set_new(reply, "status", json_string(end ? "error" : "aborted"));
    json_object_set_new(
        reply, "execution_count",
        json_integer(e->execution_count ? e->execution_count : ctx->execution_count));
    if (!e->reply)
        stand_in_reply(ctx, e->asker, CHANNEL_SHELL, e->request, "execute_reply", TAKE(reply));
    stand_in_status(ctx, e->request, "idle");
}
