/* Makes, restarts, deletes and describes a context. */
#include "base/alloc.h"
#include "base/clock.h"
#include "supervisor/context/internal.h"

context *context_new(context_shared *shared, const json_t *stored, error *err)
{
    const char *id = json_get_string(stored, "id");
    const char *cwd = json_get_string(stored, "cwd");
    const template_kernel *spec = template_find_kernel(guest_template(shared->guest),
                                                       json_get_string(stored, "language"), err);
    if (!spec)
        return NULL;
    context *ctx = xalloc(sizeof *ctx);
    *ctx = (context){
        .shared = shared,
        .spec = spec,
        .cwd = xstrdup(cwd ? cwd : GUEST_HOME),
        .env = json_incref(json_object_get(stored, "env")),
        .is_default = json_is_true(json_object_get(stored, "default")),
        .last_activity_ms = clock_epoch_ms(),
        .variables = variables_read(stored),
    };
    if (id)
        snprintf(ctx->id, sizeof ctx->id, "%s", id);
    else
        id_uuid(ctx->id);
    ctx->execution_count = ctx->variables.saved_count;
    ctx->recorder =
        recorder_new(history_log(shared->history), ctx->id, RECORDER_MAX_EXECUTION_BYTES);
    TAILQ_INIT(&ctx->subshell_cells);
    ctx->queue = queue_new();
    ctx->saver = saver_new();
    return ctx;
}

void context_restart(context *ctx)
{
    kernel_manager_stop(ctx);
    variables_forget(ctx);
    variables_store(ctx, NULL);
    queue_fail_all(ctx, &(ending){.error_name = "ContextRestarting",
                                  .error_value = SPAN("The context was restarted before this cell "
                                                      "ended. Its variables are gone."),
                                  .variables = VARIABLES_LOST});
    kernel_manager_start(ctx);
}

void context_delete(context *ctx)
{
    kernel_manager_stop(ctx);
    context_file_remove(ctx->shared->file, ctx->id);
    queue_fail_all(ctx, &(ending){.error_name = "ContextDeleted",
                                  .error_value = SPAN("The context was deleted before this cell "
                                                      "ended. Its variables are gone."),
                                  .variables = VARIABLES_LOST});
    attachments_close(ctx);
    variables_delete(ctx);
    recorder_free(ctx->recorder);
    free(ctx->queue);
    free(ctx->saver);
    free(ctx->cause_of_death);
    free(ctx->start_failure);
    free(ctx->cwd);
    json_decref(ctx->env);
    free(ctx);
}

void context_detach(context *ctx, attachment *a)
{
    if (!a)
        return;
    queue_forget_asker(ctx, a);
    attachment_free(a);
}

const char *context_id(const context *ctx)
{
    return ctx->id;
}

const template_kernel *context_kernelspec(const context *ctx)
{
    return ctx->spec;
}

bool context_is_starting(const context *ctx)
{
    return ctx->state == CONTEXT_STARTING || ctx->state == CONTEXT_RESTORING;
}

const error *context_start_failure(const context *ctx)
{
    return ctx->start_failure;
}

log_position context_running_execution(const context *ctx)
{
    return ctx->running ? ctx->running->begin : 0;
}

json_t *context_describe(const context *ctx)
{
    static const char *const state_names[] = {
        [CONTEXT_DORMANT] = "dormant",    [CONTEXT_STARTING] = "starting",
        [CONTEXT_RESTORING] = "starting", [CONTEXT_IDLE] = "idle",
        [CONTEXT_BUSY] = "busy",          [CONTEXT_KILLING] = "busy"};
    return json_pack("{ss ss ss sb ss sI sI sI}", "id", ctx->id, "language", ctx->spec->language,
                     "cwd", ctx->cwd, "default", ctx->is_default, "state", state_names[ctx->state],
                     "execution_count", (json_int_t)ctx->execution_count, "connections",
                     (json_int_t)attachments_count(ctx), "last_activity",
                     (json_int_t)ctx->last_activity_ms);
}
