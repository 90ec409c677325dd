/* What is stored of a context's variables: how far its checkpoint covers them, and what its next
 * caller must be told. No cell runs on rebuilt variables unless a caller expects them. */
#include "base/alloc.h"
#include "supervisor/context/internal.h"
#include "supervisor/context/notice.h"

#include <inttypes.h>

static const char *const coverage_names[] = {
    [COVERAGE_NO_CELLS] = "none", [COVERAGE_ALL] = "saved", [COVERAGE_BEHIND] = "unsaved"};

context_variables variables_read(const json_t *stored)
{
    context_variables v = {.generation = json_get_integer(stored, "generation", 0),
                           .saved_count = json_get_integer(stored, "saved_count", 0),
                           .names_reported = json_get_integer(stored, "names_reported", 0),
                           .fresh_seeds = json_is_true(json_object_get(stored, "fresh_seeds")),
                           .cause = json_incref(json_object_get(stored, "cause")),
                           .notice = json_incref(json_object_get(stored, "notice"))};
    const char *coverage = json_get_string(stored, "variables");
    for (size_t i = 0; coverage && i < ARRAY_LEN(coverage_names); i++) {
        if (strcmp(coverage, coverage_names[i]) == 0)
            v.coverage = (checkpoint_coverage)i;
    }
    /* An entry of 0.2.0 does not say who asked. One that has all the context's work stays quiet. */
    const json_t *expected = json_object_get(stored, "expects_rebuild");
    v.expects_rebuild =
        expected ? json_is_true(expected)
                 : v.coverage == COVERAGE_ALL && !json_is_true(json_object_get(stored, "drifts"));
    return v;
}

void variables_store(const context *ctx, json_t *fields)
{
    const context_variables *v = &ctx->variables;
    json_t *entry = json_pack(
        "{ss ss ss sb ss sI sI sI sb sO* sO* sO*}", "id", ctx->id, "language", ctx->spec->language,
        "cwd", ctx->cwd, "default", ctx->is_default, "variables", coverage_names[v->coverage],
        "generation", (json_int_t)v->generation, "saved_count", (json_int_t)v->saved_count,
        "names_reported", (json_int_t)v->names_reported, "expects_rebuild", v->expects_rebuild,
        "cause", v->cause, "notice", v->notice, "fresh_seeds", v->fresh_seeds ? json_true() : NULL);
    if (ctx->env)
        json_object_set(entry, "env", ctx->env);
    if (fields)
        json_object_update_new(entry, fields);
    context_file_put(ctx->shared->file, entry);
}

static json_t *generation_folder(const context *ctx)
{
    return json_sprintf(GUEST_CHECKPOINTS "/%s/%" PRId64, ctx->id, ctx->variables.generation);
}

char *variables_checkpoint_path(const context *ctx)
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

void variables_leave_checkpoint(context *ctx)
{
    json_decref(ctx->variables.notice);
    json_decref(ctx->variables.cause);
    ctx->variables = (context_variables){.generation = ctx->variables.generation + 1};
    ctx->execution_count = 0;
    ctx->skips_checkpoint = false;
}

void variables_forget(context *ctx)
{
    if (ctx->variables.coverage != COVERAGE_NO_CELLS)
        remove_checkpoints(ctx, generation_folder(ctx));
    variables_leave_checkpoint(ctx);
}

void variables_delete(context *ctx)
{
    if (ctx->variables.coverage != COVERAGE_NO_CELLS || ctx->variables.generation > 0)
        remove_checkpoints(ctx, json_sprintf(GUEST_CHECKPOINTS "/%s", ctx->id));
    json_decref(ctx->variables.notice);
    json_decref(ctx->variables.cause);
}

const char *variables_expected_notice(const context *ctx)
{
    const json_t *notice = ctx->variables.notice;
    return json_is_true(json_object_get(notice, "expected")) ? json_get_string(notice, "text")
                                                             : NULL;
}

bool variables_owe_notice(context *ctx)
{
    if (ctx->variables.notice && history_was_told(ctx->shared->history, ctx->notice_carrier)) {
        json_decref(TAKE(ctx->variables.notice));
        variables_store(ctx, NULL);
    }
    return ctx->variables.notice && !variables_expected_notice(ctx);
}

void variables_clear_expected_notice(context *ctx)
{
    if (!variables_expected_notice(ctx))
        return;
    json_decref(TAKE(ctx->variables.notice));
    variables_store(ctx, NULL);
}
