/* What comes in: a caller's cell, or a Jupyter client's message. Cells of both join one queue. */
#include "base/alloc.h"
#include "base/clock.h"
#include "base/json_text.h"
#include "supervisor/context/internal.h"

static bool log_beginning(context *ctx, const char *id, span code, log_position *begin, error *err)
{
    execution_head head = {0};
    if (id)
        snprintf(head.id, sizeof head.id, "%s", id);
    else
        id_uuid(head.id);
    memcpy(head.context_id, ctx->id, sizeof head.context_id);
    memccpy(head.language, ctx->spec->language, '\0', sizeof head.language - 1);
    return history_begin(ctx->shared->history, &head, code, begin, err);
}

static message *request_for(context *ctx, const cell *c, error *err)
{
    AUTO_BUFFER buffer header = {0};
    AUTO_BUFFER buffer metadata = {0};
    AUTO_BUFFER buffer content = {0};
    session_write_header(ctx->shared->session, "execute_request", 0, &header, NULL);
    if (ctx->spec->native) {
        buffer_add_text(&metadata, "{\"cellbridge\":{\"agent\":true");
        if (!c->wants_table_data)
            buffer_add_text(&metadata, ",\"table_data\":false");
        if (c->wants_table_files)
            buffer_add_text(&metadata, ",\"table_files\":true");
        if (json_object_size(c->env_vars) > 0) {
            buffer_add_text(&metadata, ",\"env_vars\":");
            json_write(&metadata, c->env_vars);
        }
        buffer_add_text(&metadata, "}}");
    }
    buffer_add_text(&content, "{\"code\":");
    json_text_quote(&content, c->code);
    buffer_add_text(&content, ",\"silent\":false,\"store_history\":true,\"user_expressions\":{},"
                              "\"allow_stdin\":false,\"stop_on_error\":false}");
    return message_new(&(message_parts){.header = buffer_span(&header),
                                        .metadata = buffer_span(&metadata),
                                        .content = buffer_span(&content)},
                       err);
}

bool submission_from_caller(context *ctx, const cell *c, log_position *begin, error *err)
{
    if (!queue_has_room(ctx, c->code.len, err))
        return false;
    AUTO_FREE char *set_variables = NULL;
    if (!ctx->spec->native && json_object_size(c->env_vars) > 0) {
        set_variables = template_kernel_set_variables(ctx->spec, c->env_vars, err);
        if (!set_variables)
            return false;
    }
    message *request = request_for(ctx, c, err);
    if (!request || !log_beginning(ctx, c->execution_id, c->code, begin, err)) {
        message_free(request);
        return false;
    }
    execution e = {.begin = *begin,
                   .request = request,
                   .set_variables = TAKE(set_variables),
                   .timeout_ms = c->timeout_ms};
    head_start_consider(ctx, c, *begin);
    queue_add(ctx, &e);
    kernel_manager_advance(ctx);
    return true;
}

/* The kernel sees one request at a time, so aborting is left to the queue. A subshell sees
 * all of its own. */
static message *adapt_request(const message *request, json_t *content, error *err)
{
    message_parts parts = *message_get_parts(request);
    /* A kernel may drop what it cannot parse, and the queue would wait for ever. */
    AUTO_JSON json_t *metadata = json_parse_object(parts.metadata, err);
    if (!metadata)
        return NULL;
    if (message_subshell_id(request).text.len == 0)
        json_object_set_new(content, "stop_on_error", json_false());
    AUTO_BUFFER buffer text = {0};
    json_write(&text, content);
    parts.content = buffer_span(&text);
    return message_new(&parts, err);
}

static bool submit_request(context *ctx, attachment *asker, channel_kind kind,
                           const message *request, error *err)
{
    AUTO_JSON json_t *content = json_parse_object(message_get_parts(request)->content, err);
    if (!content)
        return error_wrap(err, "execute_request");
    const json_t *source = json_object_get(content, "code");
    if (!json_is_string(source))
        return error_set(err, ERR_INVALID, "execute_request: code must be a string");
    span code = {json_string_value(source), json_string_length(source)};
    bool is_silent = json_is_true(json_object_get(content, "silent"));
    bool stops_on_error = !is_silent && !json_is_false(json_object_get(content, "stop_on_error"));

    log_position begin = 0;
    message *adapted =
        queue_has_room(ctx, code.len, err) ? adapt_request(request, content, err) : NULL;
    if (!adapted || (!is_silent && !log_beginning(ctx, NULL, code, &begin, err))) {
        message_free(adapted);
        return false;
    }
    execution e = {.begin = begin,
                   .request = adapted,
                   .channel = kind,
                   .asker = asker,
                   .is_for_subshell = message_subshell_id(request).text.len > 0,
                   .stops_on_error = stops_on_error};
    queue_add(ctx, &e);
    kernel_manager_advance(ctx);
    return true;
}

static bool forward_input(context *ctx, attachment *a, const message *msg, error *err)
{
    execution *e = TAILQ_FIRST(&ctx->subshell_cells);
    while (e && !(e->awaits_input && e->asker == a))
        e = TAILQ_NEXT(e, link);
    e = e ?: ctx->running;
    /* A late or stray answer would be taken for the answer to the next prompt. */
    if (!context_is_ready(ctx) || !e || e->asker != a || !e->awaits_input)
        return true;
    e->awaits_input = false;
    return kernel_client_send(ctx->kernel, CHANNEL_STDIN, msg, err);
}

static bool route(context *ctx, attachment *a, channel_kind kind, message **msg, error *err)
{
    if (kind == CHANNEL_STDIN)
        return forward_input(ctx, a, *msg, err);
    if (kind != CHANNEL_SHELL && kind != CHANNEL_CONTROL)
        return error_set(err, ERR_INVALID, "a client cannot send on %s", channel_name(kind));
    if (message_is(*msg, "checkpoint_request") || message_is(*msg, "restore_request") ||
        message_is(*msg, "imports_request"))
        return error_set(err, ERR_INVALID, "%s is for the bridge alone", message_type(*msg));
    if (message_is(*msg, "execute_request"))
        return submit_request(ctx, a, kind, *msg, err);
    if (message_is(*msg, "interrupt_request")) {
        queue_interrupt(ctx);
        attachment_answer(a, kind, *msg, "interrupt_reply", json_pack("{ss}", "status", "ok"));
    } else if (message_is(*msg, "shutdown_request")) {
        context_restart(ctx);
        json_decref(attachment_confirm_shutdown(a, kind, *msg));
    } else if (attachment_forward(a, kind, msg, err)) {
        kernel_manager_start(ctx);
    } else {
        return false;
    }
    return true;
}

void submission_from_client(context *ctx, attachment *a, channel_kind kind, message **msg)
{
    attachment_ref(a);
    ctx->last_activity_ms = clock_epoch_ms();
    resource_watch_wake(ctx->shared->watch);
    error err;
    if (!route(ctx, a, kind, msg, &err))
        attachment_refuse(a, kind, *msg, &err);
    message_free(TAKE(*msg));
    attachment_unref(a);
}
