/* Decides when a context is checkpointed. The kernel saves from a fork, so no cell waits for it. */
#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "supervisor/context/internal.h"
#include "supervisor/context/notice.h"

#include <sys/param.h>

enum {
    QUIET_MS = 200,
    /* After a cell this long, the fork's delay is nothing, and the work is worth keeping. */
    LONG_CELL_MS = 500,
    MAX_BEHIND_MS = 10 * 1000,
    REST_FACTOR = 10, /* a tenth of a core */
    SAVE_DEADLINE_MS = 120 * 1000,
    REPLY_GRACE_MS = 5 * 1000,
};

struct context_saver {
    uint64_t cells_started;
    uint64_t cells_covered; /* by the save that is under way */
    int64_t behind_since_ms;
    int64_t began_ms;
    countdown timer;
    char request_id[SESSION_ID_SIZE]; /* empty unless a save is under way */
    countdown reply_deadline;
    bool is_background;
    bool was_asked_to_verify; /* the save that is under way, or else the last */
    bool is_unverified;       /* no process has loaded the checkpoint that this kernel wrote */
    bool may_drift;           /* threads or tasks were alive at the last save */
    json_t *not_kept;         /* live variables that the last save left out */
    int64_t not_kept_total;
    json_t *failure; /* why the last save failed, as a string */
};

context_saver *saver_new(void)
{
    return xalloc(sizeof(context_saver));
}

static int64_t now_ms(const context *ctx)
{
    return countdown_clock_now_ms(context_clock(ctx));
}

static bool is_saving(const context *ctx)
{
    return ctx->saver->request_id[0] != '\0';
}

bool saver_is_due(const context *ctx)
{
    bool is_wanting = ctx->variables.coverage == COVERAGE_BEHIND ||
                      (ctx->shared->verifies && ctx->saver->is_unverified);
    return ctx->spec->checkpoints && is_wanting && ctx->state == CONTEXT_IDLE &&
           !ctx->skips_checkpoint;
}

static void schedule(context *ctx, bool is_urgent);

/* Takes the reference to the `cause` of failure, which is NULL after a good save. */
static void end_save(context *ctx, json_t *cause)
{
    context_saver *s = ctx->saver;
    s->request_id[0] = '\0';
    countdown_stop(&s->reply_deadline);
    json_decref(s->failure);
    s->failure = cause;
    if (cause)
        log_warning("checkpoint_failed", "context", ctx->id, "cause", json_string_value(cause));
    if (s->cells_covered != s->cells_started)
        schedule(ctx, false);
    context_changed(ctx);
}

static void on_reply_overdue(void *owner)
{
    end_save(owner, json_string("the kernel did not answer"));
}

static void begin_save(context *ctx, bool is_background)
{
    context_saver *s = ctx->saver;
    countdown_stop(&s->timer);
    s->cells_covered = s->cells_started;
    s->began_ms = s->behind_since_ms = now_ms(ctx);
    s->is_background = is_background;
    s->was_asked_to_verify = ctx->shared->verifies;
    AUTO_FREE char *path = variables_checkpoint_path(ctx);
    AUTO_JSON json_t *content = json_pack("{ss si sb}", "path", path, "deadline_ms",
                                          SAVE_DEADLINE_MS, "verify", s->was_asked_to_verify);
    if (kernel_client_request(ctx->kernel, CHANNEL_SHELL, "checkpoint_request", content,
                              s->request_id))
        countdown_start(&s->reply_deadline, context_clock(ctx), SAVE_DEADLINE_MS + REPLY_GRACE_MS,
                        on_reply_overdue, ctx);
    else
        end_save(ctx, json_string("the kernel takes no more requests"));
}

static void on_quiet(void *owner)
{
    schedule(owner, true);
}

static void schedule(context *ctx, bool is_urgent)
{
    context_shared *shared = ctx->shared;
    if (!shared->saves_in_background || !saver_is_due(ctx) || is_saving(ctx))
        return;
    int64_t rest_ms = shared->next_save_ms - now_ms(ctx);
    if (is_urgent && rest_ms <= 0 && !shared->has_save_turn) {
        shared->has_save_turn = true;
        rest_ms = (int64_t)shim_link_number(guest_shim(shared->guest), SHIM_TAKE_SAVE_TURN);
        shared->next_save_ms = now_ms(ctx) + rest_ms;
    }
    if (is_urgent && rest_ms <= 0) {
        shared->has_save_turn = false;
        begin_save(ctx, true);
    } else {
        countdown_start(&ctx->saver->timer, context_clock(ctx), MAX(rest_ms, QUIET_MS), on_quiet,
                        ctx);
    }
}

void saver_note_cell_start(context *ctx)
{
    ctx->saver->cells_started++;
    countdown_stop(&ctx->saver->timer);
    if (ctx->skips_checkpoint)
        variables_leave_checkpoint(ctx);
    if (ctx->variables.coverage == COVERAGE_BEHIND)
        return;
    ctx->variables.coverage = COVERAGE_BEHIND;
    ctx->saver->behind_since_ms = now_ms(ctx);
    variables_store(ctx, NULL);
}

void saver_note_cell_end(context *ctx, int64_t duration_ms)
{
    schedule(ctx, duration_ms >= LONG_CELL_MS ||
                      now_ms(ctx) - ctx->saver->behind_since_ms >= MAX_BEHIND_MS);
}

bool saver_save_now(context *ctx)
{
    const context_saver *s = ctx->saver;
    bool was_tried = s->cells_covered == s->cells_started && (is_saving(ctx) || s->failure) &&
                     (s->was_asked_to_verify || !ctx->shared->verifies);
    if (saver_is_due(ctx) && !was_tried)
        begin_save(ctx, false);
    return is_saving(ctx);
}

void saver_note_change(context *ctx)
{
    if (ctx->variables.coverage == COVERAGE_NO_CELLS || ctx->skips_checkpoint)
        return;
    saver_note_cell_start(ctx);
    saver_note_cell_end(ctx, 0);
}

void saver_prepare(context *ctx)
{
    json_decref(TAKE(ctx->saver->failure));
    if (ctx->saver->may_drift && !guest_is_paused(ctx->shared->guest))
        saver_note_change(ctx);
}

/* A saver that was killed could not say what it had used, so a failure costs all its time. */
static void charge_budget(context *ctx, span content, bool has_failed)
{
    int64_t cpu_ms = has_failed ? now_ms(ctx) - ctx->saver->began_ms
                                : json_slice_integer(json_scan_member(content, "cpu_ms"), 0);
    cpu_ms = MAX(0, MIN(cpu_ms, SAVE_DEADLINE_MS));
    int64_t *next_ms = &ctx->shared->next_save_ms;
    *next_ms = MAX(*next_ms, now_ms(ctx)) + cpu_ms * REST_FACTOR;
}

void saver_take_reply(context *ctx, const message *reply)
{
    context_saver *s = ctx->saver;
    if (!is_saving(ctx) || strcmp(message_parent_id(reply), s->request_id) != 0)
        return;
    span content = message_get_parts(reply)->content;
    bool has_failed = !json_slice_is(json_scan_member(content, "status"), "ok");
    if (s->is_background)
        charge_budget(ctx, content, has_failed);
    if (has_failed) {
        end_save(ctx, notice_read_text(content, "evalue"));
        return;
    }
    json_decref(s->not_kept);
    s->not_kept = notice_read_not_kept(content, &s->not_kept_total);
    s->is_unverified = !s->was_asked_to_verify;
    s->may_drift = span_is(json_scan_member(content, "has_background").text, "true");
    context_variables *v = &ctx->variables;
    v->saved_count = json_slice_integer(json_scan_member(content, "execution_count"), 0);
    v->names_reported = 0;
    v->fresh_seeds = false;
    v->coverage = s->cells_covered == s->cells_started ? COVERAGE_ALL : COVERAGE_BEHIND;
    variables_store(ctx, NULL);
    end_save(ctx, NULL);
}

void saver_reset(context *ctx)
{
    context_saver *s = ctx->saver;
    countdown_stop(&s->timer);
    countdown_stop(&s->reply_deadline);
    json_decref(s->not_kept);
    json_decref(s->failure);
    *s = (context_saver){0};
}

const char *saver_failure(const context *ctx)
{
    return json_string_value(ctx->saver->failure);
}

int64_t saver_count_not_kept(const context *ctx)
{
    return ctx->saver->not_kept_total;
}

static json_t *reason_for_all(const context *ctx)
{
    if (!ctx->spec->checkpoints)
        return json_sprintf("a %s context has no checkpoints", ctx->spec->language);
    if (ctx->running)
        return json_string("a cell is running; the variables go back to the last checkpoint");
    if (ctx->saver->failure)
        return json_sprintf("the checkpoint failed: %s", json_string_value(ctx->saver->failure));
    return json_string("the latest cells are not in the checkpoint");
}

static void report_whole(const context *ctx, json_t *rows, json_t *reason)
{
    json_array_append_new(rows,
                          json_pack("{ss sn so}", "context_id", ctx->id, "name", "reason", reason));
}

int64_t saver_report(const context *ctx, json_t *rows)
{
    const context_saver *s = ctx->saver;
    /* What went with an earlier kernel is told to the context's next caller. */
    if (!context_is_ready(ctx) || ctx->skips_checkpoint)
        return 0;
    if (ctx->variables.coverage == COVERAGE_BEHIND)
        report_whole(ctx, rows, reason_for_all(ctx));
    if (s->may_drift)
        report_whole(ctx, rows, json_string("the context's threads and tasks do not go on"));
    for (size_t i = 0; i < json_array_size(s->not_kept); i++) {
        json_t *row = json_pack("{ss}", "context_id", ctx->id);
        json_object_update(row, json_array_get(s->not_kept, i));
        json_array_append_new(rows, row);
    }
    return s->not_kept_total - (int64_t)json_array_size(s->not_kept);
}
