/* Starts a context's kernel, restores its checkpoint, sorts its messages, and replaces it.
 *
 * A cell whose kernel died stays ctx->running until the next kernel has said what it restored, so
 * that its one ending can give both the cause and the notice. */
#include "base/alloc.h"
#include "base/log.h"
#include "supervisor/context/internal.h"
#include "supervisor/context/notice.h"

enum {
    START_DEADLINE_S = 120,
    RESTORE_DEADLINE_S = 300,
    /* The second is wary: it leaves out whatever object killed the first. */
    RESTORE_ATTEMPTS = 2,
};

void kernel_manager_stop(context *ctx)
{
    head_start_cancel(ctx);
    kernel_client_free(TAKE(ctx->kernel));
    state_set(ctx, CONTEXT_DORMANT);
    queue_stop_deadlines(ctx);
    saver_reset(ctx);
    json_decref(TAKE(ctx->restore_error));
    ctx->skips_checkpoint = false;
}

/* Adds why the context was rebuilt, and whether a cell may run before anybody has read that. */
static json_t *complete_notice(context *ctx, json_t *notice, bool was_foretold)
{
    AUTO_JSON json_t *cause = TAKE(ctx->variables.cause);
    if (json_is_string(cause))
        json_object_set_new(
            notice, "text",
            json_sprintf("%s %s", json_string_value(cause), json_get_string(notice, "text")));
    bool was_asked_for = TAKE_VALUE(ctx->variables.expects_rebuild, false);
    if (was_asked_for && was_foretold && !variables_owe_notice(ctx))
        json_object_set_new(notice, "expected", json_true());
    return notice;
}

/* Takes the reference to the notice of what came back, and ends the cell that died, if one did. */
static void settle(context *ctx, json_t *notice)
{
    json_decref(ctx->variables.notice);
    ctx->variables.notice = notice;
    ctx->notice_carrier = 0;
    variables_store(ctx, NULL);
    if (!ctx->running)
        return;
    queue_fail_with_notice(ctx, ctx->running, ctx->death_name, ctx->cause_of_death);
    queue_serve_notice(ctx);
    attachments_publish_status(ctx, NULL, "restarting");
}

static json_t *note_loss(context *ctx, const char *reason, bool was_foretold)
{
    log_warning("variables_lost", "context", ctx->id, "cause", reason);
    return complete_notice(ctx, notice_of_loss(reason), was_foretold);
}

static void lose_variables(context *ctx, const char *reason, bool was_foretold)
{
    json_t *notice = note_loss(ctx, reason, was_foretold);
    variables_leave_checkpoint(ctx);
    settle(ctx, notice);
}

static void lose_unsaved_language(context *ctx)
{
    if (ctx->spec->checkpoints || ctx->variables.coverage == COVERAGE_NO_CELLS)
        return;
    AUTO_FREE char *reason =
        xasprintf("a %s context has no checkpoints, and comes back empty", ctx->spec->language);
    lose_variables(ctx, reason, true);
}

static void become_ready(context *ctx)
{
    ctx->failed_restores = 0;
    state_set(ctx, CONTEXT_IDLE);
    queue_start_deadlines(ctx);
    attachments_note_ready(ctx);
    head_start_note_ready(ctx);
    queue_advance(ctx);
}

static void note_restored(context *ctx, span content)
{
    context_variables *v = &ctx->variables;
    json_t *notice = notice_of_rollback(content);
    int64_t count = json_get_integer(notice, "restored_to", 0);
    int64_t names = json_get_integer(notice, "not_kept_total", 0);
    bool was_foretold = count == v->saved_count && names <= v->names_reported;
    v->coverage = COVERAGE_ALL;
    v->saved_count = ctx->execution_count = count;
    v->names_reported = names;
    settle(ctx, complete_notice(ctx, notice, was_foretold));
}

/* The cause may pass, as a lack of memory does. So any later kernel tries again, until a cell has
 * run without the checkpoint, and even then the file stays. */
static void give_up_restoring(context *ctx, const char *cause)
{
    AUTO_FREE char *path = variables_checkpoint_path(ctx);
    AUTO_FREE char *reason =
        xasprintf("its checkpoint, which stays at %s, could not be loaded, as %s", path, cause);
    kernel_manager_stop(ctx);
    ctx->skips_checkpoint = true;
    ctx->execution_count = 0;
    settle(ctx, note_loss(ctx, reason, false));
    kernel_manager_start(ctx);
}

static void take_restore_reply(context *ctx, span content)
{
    json_slice outcome = json_scan_member(content, "outcome");
    if (json_slice_is(outcome, "restored")) {
        note_restored(ctx, content);
    } else if (json_slice_is(outcome, "absent")) {
        bool had_one = ctx->variables.saved_count > 0;
        lose_variables(ctx,
                       had_one ? "its checkpoint is missing" : "no checkpoint had been taken yet",
                       !had_one);
    } else if (json_slice_is(outcome, "damaged")) {
        AUTO_JSON json_t *why = notice_read_text(content, "reason");
        AUTO_FREE char *reason =
            xasprintf("its checkpoint is damaged (%s)", json_string_value(why));
        lose_variables(ctx, reason, false);
    } else {
        /* Nothing is known of what this kernel now holds. Its exit counts as a failed attempt. */
        json_decref(ctx->restore_error);
        ctx->restore_error = notice_read_text(content, "evalue");
        kernel_client_kill(ctx->kernel);
        return;
    }
    become_ready(ctx);
}

/* It may come from a thread or a task that an earlier cell left behind. */
static void record_stray_output(context *ctx, const message *msg)
{
    span content = message_get_parts(msg)->content;
    /* What a widget's callback prints belongs to the widget, and to no cell. */
    json_slice parent_type = json_scan_member(message_get_parts(msg)->parent, "msg_type");
    if (span_starts_with(parent_type.text, "\"comm_")) {
        /* In a subshell, it may have been at work while the last checkpoint was taken. */
        if (message_is(msg, "status"))
            saver_note_change(ctx);
        return;
    }
    if (!message_is(msg, "error")) {
        recorder_add_message(ctx->recorder, message_type(msg), content);
        return;
    }
    failure stray = {0};
    failure_read(&stray, content);
    recorder_add_failure(ctx->recorder, &stray);
    failure_release(&stray);
}

static void on_kernel_message(void *owner, channel_kind kind, const message *msg)
{
    context *ctx = owner;
    if (kind == CHANNEL_IOPUB)
        attachments_broadcast(ctx, msg);
    if (kind == CHANNEL_IOPUB && context_is_ready(ctx) && ctx->running)
        running_note_iopub(ctx->running);
    execution *e = running_find(ctx, kind, msg);
    if (e)
        running_take_message(e, kind, msg);
    else if (kind == CHANNEL_IOPUB)
        record_stray_output(ctx, msg);
    else if (message_is(msg, "interrupt_reply"))
        queue_take_interrupt_reply(ctx);
    else if (message_is(msg, "checkpoint_reply"))
        saver_take_reply(ctx, msg);
    else if (ctx->state == CONTEXT_RESTORING && message_is(msg, "restore_reply"))
        take_restore_reply(ctx, message_get_parts(msg)->content);
    else if (ctx->head_start && message_is(msg, "imports_reply"))
        head_start_take_reply(ctx, msg);
    else
        attachments_route_reply(ctx, kind, msg);
}

static void fail_start(context *ctx, const error *why)
{
    kernel_manager_stop(ctx);
    /* The cause's own code would be read as the state of the context, or of the sandbox. */
    bool is_bad_path = why->code == ERR_NOT_FOUND || why->code == ERR_DENIED;
    bool is_full = why->code == ERR_NO_SPACE;
    free(ctx->start_failure);
    ctx->start_failure = xalloc(sizeof(error));
    error_format(ctx->start_failure,
                 is_full       ? ERR_NO_SPACE
                 : is_bad_path ? ERR_INVALID
                               : ERR_INTERNAL,
                 "the %s kernel could not start: %s", ctx->spec->language, why->message);
    const char *cause = ctx->start_failure->message;
    log_warning("kernel_not_started", "context", ctx->id, "cause", cause);

    AUTO_BUFFER buffer text = {0};
    ending end = {.error_name = is_full ? "DiskFull" : "KernelDied", .variables = VARIABLES_LOST};
    if (ctx->running) {
        buffer_printf(&text, "%s The variables are lost unless a later kernel can restore them: %s",
                      ctx->cause_of_death, cause);
        queue_fail(ctx->running, &(ending){.error_name = ctx->death_name,
                                           .error_value = buffer_span(&text),
                                           .variables = VARIABLES_LOST});
        buffer_clear(&text);
    }
    buffer_printf(&text, "This cell did not run, because %s", cause);
    end.error_value = buffer_span(&text);
    queue_fail_waiting(ctx, &end);
    attachments_note_failed_start(ctx);
    attachments_publish_status(ctx, NULL, "dead");
}

static void on_start_overdue(void *owner)
{
    context *ctx = owner;
    error why;
    if (ctx->state == CONTEXT_RESTORING) {
        error_format(&why, ERR_TIMEOUT, "that took over %d s", RESTORE_DEADLINE_S);
        give_up_restoring(ctx, why.message);
        return;
    }
    span text = kernel_client_startup_text(ctx->kernel);
    error_format(&why, ERR_TIMEOUT, "it did not answer within %d s%s%.*s", START_DEADLINE_S,
                 text.len ? ": " : "", SPAN_ARGS(text));
    fail_start(ctx, &why);
}

static void on_kernel_ready(void *owner)
{
    context *ctx = owner;
    if (ctx->variables.coverage == COVERAGE_NO_CELLS || ctx->skips_checkpoint) {
        become_ready(ctx);
        return;
    }
    state_set(ctx, CONTEXT_RESTORING);
    countdown_start(&ctx->state_deadline, context_clock(ctx), RESTORE_DEADLINE_S * 1000,
                    on_start_overdue, ctx);
    AUTO_FREE char *path = variables_checkpoint_path(ctx);
    AUTO_JSON json_t *content =
        json_pack("{ss sb sb}", "path", path, "wary", ctx->failed_restores > 0, "fresh_seeds",
                  ctx->variables.fresh_seeds);
    kernel_client_request(ctx->kernel, CHANNEL_SHELL, "restore_request", content, NULL);
}

static void on_exit_while_starting(context *ctx, const process_end *end)
{
    error why = end->why;
    if (end->kind != PROCESS_NOT_STARTED) {
        AUTO_BUFFER buffer how = {0};
        death_describe(ctx, end, &how);
        span text = kernel_client_startup_text(ctx->kernel);
        error_format(&why, ERR_INTERNAL, "it %s%s%.*s", buffer_string(&how), text.len ? ": " : "",
                     SPAN_ARGS(text));
    }
    fail_start(ctx, &why);
}

static void on_exit_while_restoring(context *ctx, const process_end *end)
{
    AUTO_BUFFER buffer cause = {0};
    AUTO_JSON json_t *said = TAKE(ctx->restore_error);
    buffer_add_text(&cause, "the kernel ");
    if (said)
        buffer_printf(&cause, "failed (%s)", json_string_value(said));
    else
        death_describe(ctx, end, &cause);
    if (++ctx->failed_restores >= RESTORE_ATTEMPTS) {
        give_up_restoring(ctx, buffer_string(&cause));
        return;
    }
    kernel_manager_stop(ctx);
    kernel_manager_start(ctx);
}

/* Nobody was waiting, so the next cell hears of it, even if there were no variables to lose. */
static void note_kill_for_disk(context *ctx)
{
    json_decref(ctx->variables.cause);
    ctx->variables.cause = json_sprintf("%s So were all other processes.", ctx->cause_of_death);
    if (ctx->variables.coverage == COVERAGE_NO_CELLS)
        lose_variables(ctx, "no cell had run in it", false);
    else
        variables_store(ctx, NULL);
}

static void on_exit_while_ready(context *ctx, const process_end *end)
{
    AUTO_BUFFER buffer cause = {0};
    ctx->death_name = death_explain(ctx, end, &cause);
    free(ctx->cause_of_death);
    ctx->cause_of_death = buffer_take_string(&cause);
    log_warning("kernel_ended", "context", ctx->id, "cause", ctx->cause_of_death);
    kernel_manager_stop(ctx);
    AUTO_FREE char *text =
        xasprintf("%s The next cell says what became of the variables.", ctx->cause_of_death);
    queue_fail_subshell_cells(ctx, &(ending){.error_name = ctx->death_name,
                                             .error_value = span_of(text),
                                             .variables = VARIABLES_LOST});
    if (!ctx->running)
        attachments_publish_status(ctx, NULL, "restarting");
    if (!ctx->running && strcmp(ctx->death_name, "DiskFull") == 0)
        note_kill_for_disk(ctx);
    lose_unsaved_language(ctx);
    /* With nobody waiting, a kernel that dies by itself cannot cause a loop. */
    if (queue_has_open_cells(ctx))
        kernel_manager_start(ctx);
}

static void on_kernel_exit(void *owner, const process_end *end)
{
    context *ctx = owner;
    if (ctx->state == CONTEXT_STARTING)
        on_exit_while_starting(ctx, end);
    else if (ctx->state == CONTEXT_RESTORING)
        on_exit_while_restoring(ctx, end);
    else
        on_exit_while_ready(ctx, end);
}

void kernel_manager_start(context *ctx)
{
    static const kernel_client_handlers handlers = {.on_ready = on_kernel_ready,
                                                    .on_message = on_kernel_message,
                                                    .on_text = running_take_text,
                                                    .on_exit = on_kernel_exit};
    if (ctx->state != CONTEXT_DORMANT)
        return;
    free(TAKE(ctx->start_failure));
    ctx->oom_kills_before = context_oom_kills(ctx);
    lose_unsaved_language(ctx);
    resource_watch_wake(ctx->shared->watch);
    error err;
    kernel_client_options options = {
        .spec = ctx->spec, .name = ctx->id, .cwd = ctx->cwd, .env = ctx->env};
    ctx->kernel = kernel_client_new(ctx->shared->guest, &options, &handlers, ctx, &err);
    if (!ctx->kernel) {
        fail_start(ctx, &err);
        return;
    }
    state_set(ctx, CONTEXT_STARTING);
    countdown_start(&ctx->state_deadline, context_clock(ctx), START_DEADLINE_S * 1000,
                    on_start_overdue, ctx);
}

void kernel_manager_advance(context *ctx)
{
    if (queue_may_run(ctx))
        kernel_manager_start(ctx);
    queue_advance(ctx);
}
