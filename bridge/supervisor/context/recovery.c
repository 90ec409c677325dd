/* Starts a context's kernel, restores its checkpoint, and accounts for whatever did not come back.
 *
 * A cell whose kernel died stays queue.running until the next kernel has said what it restored, so
 * that its one ending can give both the cause and the account. */
#include "base/alloc.h"
#include "base/log.h"
#include "protocol/disk_bar.h"
#include "supervisor/context/account.h"
#include "supervisor/context/internal.h"

enum {
    START_DEADLINE_S = 120,
    RESTORE_DEADLINE_S = 300,
    /* The second is wary: it leaves out whatever object killed the first. */
    RESTORE_ATTEMPTS = 2,
};

static void set_phase(context *ctx, context_phase phase)
{
    ctx->phase = phase;
    countdown_stop(&ctx->start_deadline);
    context_changed(ctx);
}

void recovery_drop_kernel(context *ctx)
{
    kernel_client_free(TAKE(ctx->kernel));
    set_phase(ctx, PHASE_DORMANT);
    queue_stop_deadlines(ctx);
    saver_reset(ctx);
    json_decref(TAKE(ctx->restore_error));
    ctx->skips_checkpoint = false;
}

static bool is_expected(const json_t *account)
{
    return json_is_true(json_object_get(account, "expected"));
}

bool recovery_owes_notice(context *ctx)
{
    if (ctx->memory.notice && history_was_told(ctx->commons->history, ctx->notice_carrier)) {
        json_decref(TAKE(ctx->memory.notice));
        context_store(ctx);
    }
    return ctx->memory.notice && !is_expected(ctx->memory.notice);
}

const char *recovery_expected_notice(const context *ctx)
{
    return is_expected(ctx->memory.notice) ? json_get_string(ctx->memory.notice, "text") : NULL;
}

void recovery_add_expected_notice(const context *ctx, ending *end)
{
    if (end->variables == VARIABLES_KEPT && is_expected(ctx->memory.notice))
        end->notice = account_tell(ctx->memory.notice, end);
}

void recovery_clear_expected_notice(context *ctx)
{
    if (!is_expected(ctx->memory.notice))
        return;
    json_decref(TAKE(ctx->memory.notice));
    context_store(ctx);
}

static void fail_with_notice(context *ctx, execution *e, const char *name, const char *cause)
{
    AUTO_BUFFER buffer text = {0};
    ending end = {.error_name = name};
    buffer_printf(&text, "%s %s", cause, account_tell(ctx->memory.notice, &end));
    end.error_value = buffer_span(&text);
    log_position begin = e->begin;
    bool has_asker = e->asker != NULL;
    queue_fail(e, &end);
    /* Nobody sees the error of a silent cell. */
    if (begin && has_asker)
        history_mark_told(ctx->commons->history, begin);
    if (begin && !history_was_told(ctx->commons->history, ctx->notice_carrier))
        ctx->notice_carrier = begin;
}

void recovery_serve_notice(context *ctx)
{
    /* All of them were sent before anybody could know. */
    for (execution *e; (e = TAILQ_FIRST(&ctx->queue.waiting));)
        fail_with_notice(ctx, e, "ContextRestored",
                         "This cell did not run, because the context's kernel was replaced.");
    recovery_owes_notice(ctx);
}

/* Adds why the context was rebuilt, and whether a cell may run before anybody has read that. */
static json_t *complete_account(context *ctx, json_t *account, bool was_foretold)
{
    AUTO_JSON json_t *cause = TAKE(ctx->memory.cause);
    if (json_is_string(cause))
        account_add_cause(account, json_string_value(cause));
    bool was_asked_for = TAKE_VALUE(ctx->memory.expects_rebuild, false);
    if (was_asked_for && was_foretold && !recovery_owes_notice(ctx))
        json_object_set_new(account, "expected", json_true());
    return account;
}

/* Takes the reference to the account of what came back, and ends the cell that died, if one did. */
static void settle(context *ctx, json_t *account)
{
    json_decref(ctx->memory.notice);
    ctx->memory.notice = account;
    ctx->notice_carrier = 0;
    context_store(ctx);
    if (!ctx->queue.running)
        return;
    fail_with_notice(ctx, ctx->queue.running, ctx->death_name, ctx->cause_of_death);
    recovery_serve_notice(ctx);
    stand_in_status(ctx, NULL, "restarting");
}

static json_t *note_loss(context *ctx, const char *reason, bool was_foretold)
{
    log_warning("variables_lost", "context", ctx->id, "cause", reason);
    return complete_account(ctx, account_of_loss(reason), was_foretold);
}

static void lose_variables(context *ctx, const char *reason, bool was_foretold)
{
    json_t *account = note_loss(ctx, reason, was_foretold);
    context_leave_checkpoint(ctx);
    settle(ctx, account);
}

static void lose_unsaved_language(context *ctx)
{
    if (ctx->spec->checkpoints || ctx->memory.coverage == COVERAGE_NO_CELLS)
        return;
    AUTO_FREE char *reason =
        xasprintf("a %s context has no checkpoints, and comes back empty", ctx->spec->language);
    lose_variables(ctx, reason, true);
}

static void become_ready(context *ctx)
{
    ctx->failed_restores = 0;
    set_phase(ctx, PHASE_READY);
    queue_start_deadlines(ctx);
    attachments_note_ready(ctx);
    queue_advance(ctx);
}

static void note_restored(context *ctx, span content)
{
    context_memory *m = &ctx->memory;
    json_t *account = account_of_rollback(content);
    int64_t count = json_get_integer(account, "restored_to", 0);
    int64_t names = json_get_integer(account, "not_kept_total", 0);
    bool was_foretold = count == m->saved_count && names <= m->names_reported;
    m->coverage = COVERAGE_ALL;
    m->saved_count = ctx->execution_count = count;
    m->names_reported = names;
    settle(ctx, complete_account(ctx, account, was_foretold));
}

/* The cause may pass, as a lack of memory does. So any later kernel tries again, until a cell has
 * run without the checkpoint, and even then the file stays. */
static void give_up_restoring(context *ctx, const char *cause)
{
    AUTO_FREE char *path = context_checkpoint_path(ctx);
    AUTO_FREE char *reason =
        xasprintf("its checkpoint, which stays at %s, could not be loaded, as %s", path, cause);
    recovery_drop_kernel(ctx);
    ctx->skips_checkpoint = true;
    ctx->execution_count = 0;
    settle(ctx, note_loss(ctx, reason, false));
    context_start(ctx);
}

void recovery_take_reply(context *ctx, span content)
{
    if (ctx->phase != PHASE_RESTORING)
        return;
    json_slice outcome = json_scan_member(content, "outcome");
    if (json_slice_is(outcome, "restored")) {
        note_restored(ctx, content);
    } else if (json_slice_is(outcome, "absent")) {
        bool had_one = ctx->memory.saved_count > 0;
        lose_variables(ctx,
                       had_one ? "its checkpoint is missing" : "no checkpoint had been taken yet",
                       !had_one);
    } else if (json_slice_is(outcome, "damaged")) {
        AUTO_JSON json_t *why = account_read_text(content, "reason");
        AUTO_FREE char *reason =
            xasprintf("its checkpoint is damaged (%s)", json_string_value(why));
        lose_variables(ctx, reason, false);
    } else {
        /* Nothing is known of what this kernel now holds. Its exit counts as a failed attempt. */
        json_decref(ctx->restore_error);
        ctx->restore_error = account_read_text(content, "evalue");
        kernel_client_kill(ctx->kernel);
        return;
    }
    become_ready(ctx);
}

static void fail_start(context *ctx, const error *why)
{
    recovery_drop_kernel(ctx);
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
    if (ctx->queue.running) {
        buffer_printf(&text, "%s The variables are lost unless a later kernel can restore them: %s",
                      ctx->cause_of_death, cause);
        queue_fail(ctx->queue.running, &(ending){.error_name = ctx->death_name,
                                                 .error_value = buffer_span(&text),
                                                 .variables = VARIABLES_LOST});
        buffer_clear(&text);
    }
    buffer_printf(&text, "This cell did not run, because %s", cause);
    end.error_value = buffer_span(&text);
    queue_fail_waiting(ctx, &end);
    attachments_note_failed_start(ctx);
    stand_in_status(ctx, NULL, "dead");
}

static void on_start_overdue(void *owner)
{
    context *ctx = owner;
    error why;
    if (ctx->phase == PHASE_RESTORING) {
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
    if (ctx->memory.coverage == COVERAGE_NO_CELLS || ctx->skips_checkpoint) {
        become_ready(ctx);
        return;
    }
    set_phase(ctx, PHASE_RESTORING);
    countdown_start(&ctx->start_deadline, context_clock(ctx), RESTORE_DEADLINE_S * 1000,
                    on_start_overdue, ctx);
    AUTO_FREE char *path = context_checkpoint_path(ctx);
    AUTO_JSON json_t *content = json_pack("{sssb}", "path", path, "wary", ctx->failed_restores > 0);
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
    recovery_drop_kernel(ctx);
    context_start(ctx);
}

static void on_exit_while_ready(context *ctx, const process_end *end)
{
    AUTO_BUFFER buffer cause = {0};
    ctx->death_name = death_explain(ctx, end, &cause);
    free(ctx->cause_of_death);
    ctx->cause_of_death = buffer_take_string(&cause);
    log_warning("kernel_ended", "context", ctx->id, "cause", ctx->cause_of_death);
    recovery_drop_kernel(ctx);
    if (!ctx->queue.running)
        stand_in_status(ctx, NULL, "restarting");
    lose_unsaved_language(ctx);
    /* With nobody waiting, a kernel that dies by itself cannot cause a loop. */
    if (ctx->queue.running || ctx->queue.waiting_count > 0)
        context_start(ctx);
}

static void on_kernel_exit(void *owner, const process_end *end)
{
    context *ctx = owner;
    if (ctx->phase == PHASE_STARTING)
        on_exit_while_starting(ctx, end);
    else if (ctx->phase == PHASE_RESTORING)
        on_exit_while_restoring(ctx, end);
    else
        on_exit_while_ready(ctx, end);
}

void context_start(context *ctx)
{
    static const kernel_client_handlers handlers = {.on_ready = on_kernel_ready,
                                                    .on_message = dispatch_message,
                                                    .on_text = dispatch_text,
                                                    .on_exit = on_kernel_exit};
    if (ctx->phase != PHASE_DORMANT)
        return;
    free(TAKE(ctx->start_failure));
    ctx->is_replacing = false;
    ctx->oom_kills_before = context_oom_kills(ctx);
    lose_unsaved_language(ctx);
    resource_watch_wake(ctx->commons->watch);
    error err;
    kernel_client_options options = {.spec = ctx->spec, .name = ctx->id, .cwd = ctx->cwd};
    if (disk_bar_check(guest_dir_fd(ctx->commons->guest), &err))
        ctx->kernel = kernel_client_new(ctx->commons->guest, &options, &handlers, ctx, &err);
    if (!ctx->kernel) {
        fail_start(ctx, &err);
        return;
    }
    set_phase(ctx, PHASE_STARTING);
    countdown_start(&ctx->start_deadline, context_clock(ctx), START_DEADLINE_S * 1000,
                    on_start_overdue, ctx);
}

const error *context_start_failure(const context *ctx)
{
    return ctx->start_failure;
}
