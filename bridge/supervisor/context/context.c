/* A context's identity, and what is stored of it. */
#include "base/alloc.h"
#include "base/clock.h"
#include "supervisor/context/internal.h"

#include <inttypes.h>

static const char *const coverage_names[] = {
    [COVERAGE_NO_CELLS] = "none", [COVERAGE_ALL] = "saved", [COVERAGE_BEHIND] = "unsaved"};

static context_memory read_memory(const json_t *stored)
{
    context_memory memory = {.generation = json_get_integer(stored, "generation", 0),
                             .saved_count = json_get_integer(stored, "saved_count", 0),
                             .names_reported = json_get_integer(stored, "names_reported", 0),
                             .cause = json_incref(json_object_get(stored, "cause")),
                             .notice = json_incref(json_object_get(stored, "notice"))};
    const char *coverage = json_get_string(stored, "variables");
    for (size_t i = 0; coverage && i < ARRAY_LEN(coverage_names); i++) {
        if (strcmp(coverage, coverage_names[i]) == 0)
            memory.coverage = (checkpoint_coverage)i;
    }
    /* An entry of 0.2.0 does not say who asked. One that has all the context's work stays quiet. */
    const json_t *expected = json_object_get(stored, "expects_rebuild");
    memory.expects_rebuild = expected ? json_is_true(expected)
                                      : memory.coverage == COVERAGE_ALL &&
                                            !json_is_true(json_object_get(stored, "drifts"));
    return memory;
}

context *context_new(context_commons *commons, const json_t *stored, error *err)
{
    const char *id = json_get_string(stored, "id");
    const char *cwd = json_get_string(stored, "cwd");
    const template_kernel *spec = template_find_kernel(guest_template(commons->guest),
                                                       json_get_string(stored, "language"), err);
    if (!spec)
        return NULL;
    context *ctx = xalloc(sizeof *ctx);
    *ctx = (context){
        .commons = commons,
        .spec = spec,
        .cwd = xstrdup(cwd ? cwd : GUEST_HOME),
        .is_default = json_is_true(json_object_get(stored, "default")),
        .last_activity_ms = clock_epoch_ms(),
        .memory = read_memory(stored),
    };
    if (id)
        snprintf(ctx->id, sizeof ctx->id, "%s", id);
    else
        id_uuid(ctx->id);
    ctx->execution_count = ctx->memory.saved_count;
    ctx->recorder =
        recorder_new(history_log(commons->history), ctx->id, RECORDER_MAX_EXECUTION_BYTES);
    queue_init(&ctx->queue);
    return ctx;
}

static json_t *stored_entry(const context *ctx)
{
    const context_memory *m = &ctx->memory;
    return json_pack("{ss ss ss sb ss sI sI sI sb sO* sO*}", "id", ctx->id, "language",
                     ctx->spec->language, "cwd", ctx->cwd, "default", ctx->is_default, "variables",
                     coverage_names[m->coverage], "generation", (json_int_t)m->generation,
                     "saved_count", (json_int_t)m->saved_count, "names_reported",
                     (json_int_t)m->names_reported, "expects_rebuild", m->expects_rebuild, "cause",
                     m->cause, "notice", m->notice);
}

void context_store(const context *ctx)
{
    context_file_put(ctx->commons->file, stored_entry(ctx));
}

void context_store_with(const context *ctx, json_t *fields)
{
    json_t *entry = stored_entry(ctx);
    json_object_update_new(entry, fields);
    context_file_put(ctx->commons->file, entry);
}

static json_t *generation_folder(const context *ctx)
{
    return json_sprintf(GUEST_CHECKPOINTS "/%s/%" PRId64, ctx->id, ctx->memory.generation);
}

char *context_checkpoint_path(const context *ctx)
{
    AUTO_JSON json_t *folder = generation_folder(ctx);
    return xasprintf("%s/variables", json_string_value(folder));
}

/* Inside the sandbox, as the path is the sandbox's to tamper with. */
static void remove_checkpoints(const context *ctx, json_t *folder)
{
    AUTO_JSON json_t *argv = json_pack("[ss o]", "/bin/rm", "-rf", folder);
    if (ctx->spec->checkpoints)
        guest_run(TAKE(argv));
}

void context_leave_checkpoint(context *ctx)
{
    json_decref(ctx->memory.notice);
    json_decref(ctx->memory.cause);
    ctx->memory = (context_memory){.generation = ctx->memory.generation + 1};
    ctx->execution_count = 0;
    ctx->skips_checkpoint = false;
}

void context_forget_variables(context *ctx)
{
    if (ctx->memory.coverage != COVERAGE_NO_CELLS)
        remove_checkpoints(ctx, generation_folder(ctx));
    context_leave_checkpoint(ctx);
}

void context_restart(context *ctx)
{
    recovery_drop_kernel(ctx);
    context_forget_variables(ctx);
    context_store(ctx);
    queue_fail_all(ctx, &(ending){.error_name = "ContextRestarting",
                                  .error_value = SPAN("The context was restarted before this cell "
                                                      "ended. Its variables are gone."),
                                  .variables = VARIABLES_LOST});
    context_start(ctx);
}

void context_delete(context *ctx)
{
    recovery_drop_kernel(ctx);
    context_file_remove(ctx->commons->file, ctx->id);
    queue_fail_all(ctx, &(ending){.error_name = "ContextDeleted",
                                  .error_value = SPAN("The context was deleted before this cell "
                                                      "ended. Its variables are gone."),
                                  .variables = VARIABLES_LOST});
    attachments_close(ctx);
    if (ctx->memory.coverage != COVERAGE_NO_CELLS || ctx->memory.generation > 0)
        remove_checkpoints(ctx, json_sprintf(GUEST_CHECKPOINTS "/%s", ctx->id));
    recorder_free(ctx->recorder);
    json_decref(ctx->memory.notice);
    json_decref(ctx->memory.cause);
    free(ctx->cause_of_death);
    free(ctx->start_failure);
    free(ctx->cwd);
    free(ctx);
}

const char *context_id(const context *ctx)
{
    return ctx->id;
}

const char *context_language(const context *ctx)
{
    return ctx->spec->language;
}

const char *context_display_name(const context *ctx)
{
    return ctx->spec->display_name;
}

context_state context_get_state(const context *ctx)
{
    switch (ctx->phase) {
    case PHASE_DORMANT:
        return CONTEXT_DORMANT;
    case PHASE_STARTING:
    case PHASE_RESTORING:
        return CONTEXT_STARTING;
    case PHASE_READY:
        break;
    }
    return ctx->queue.running ? CONTEXT_BUSY : CONTEXT_IDLE;
}

json_t *context_describe(const context *ctx)
{
    static const char *const state_names[] = {[CONTEXT_DORMANT] = "dormant",
                                              [CONTEXT_STARTING] = "starting",
                                              [CONTEXT_IDLE] = "idle",
                                              [CONTEXT_BUSY] = "busy"};
    return json_pack(
        "{ss ss ss sb ss sI sI sI}", "id", ctx->id, "language", ctx->spec->language, "cwd",
        ctx->cwd, "default", ctx->is_default, "state", state_names[context_get_state(ctx)],
        "execution_count", (json_int_t)ctx->execution_count, "connections",
        (json_int_t)attachments_count(ctx), "last_activity", (json_int_t)ctx->last_activity_ms);
}
