#include "base/alloc.h"
#include "base/log.h"
#include "supervisor/context/internal.h"

#include <sys/param.h>

enum { MAX_REPORT_BYTES = 96 * 1024 };

static const log_limits output_limits = {
    .segment_bytes = 16 * MIB, .kept_bytes = 512 * MIB, .max_bytes = GIB};

typedef struct waiter {
    LIST_ENTRY(waiter) link;
    roster *roster;
    roster_wait_fn *is_done;
    void *data;
    countdown deadline;
    bool is_overdue;
} waiter;

struct roster {
    context_commons commons;
    TAILQ_HEAD(, context) contexts;
    size_t count;
    LIST_HEAD(, waiter) waiters;
    uv_idle_t after_change;
};

static void ask_waiters(uv_idle_t *idle)
{
    roster *r = idle->data;
    uv_idle_stop(idle);
    for (waiter *w = LIST_FIRST(&r->waiters), *next; w; w = next) {
        next = LIST_NEXT(w, link);
        if (!w->is_done(w->data, w->is_overdue))
            continue;
        countdown_stop(&w->deadline);
        LIST_REMOVE(w, link);
        free(w);
    }
}

static void on_change(void *owner)
{
    roster *r = owner;
    if (!LIST_EMPTY(&r->waiters))
        uv_idle_start(&r->after_change, ask_waiters);
}

static void on_waiter_overdue(void *owner)
{
    waiter *w = owner;
    w->is_overdue = true;
    on_change(w->roster);
}

void roster_wait(roster *r, int64_t wait_ms, roster_wait_fn *is_done, void *data)
{
    waiter *w = xalloc(sizeof *w);
    *w = (waiter){.roster = r, .is_done = is_done, .data = data};
    LIST_INSERT_HEAD(&r->waiters, w, link);
    if (wait_ms > 0)
        countdown_start(&w->deadline, guest_clock(r->commons.guest), wait_ms, on_waiter_overdue, w);
    on_change(r);
}

static context *enrol(roster *r, const json_t *stored, error *err)
{
    if (r->count >= ROSTER_MAX_CONTEXTS) {
        error_format(err, ERR_BUSY, "a sandbox holds at most %d contexts: delete one first",
                     ROSTER_MAX_CONTEXTS);
        return NULL;
    }
    context *ctx = context_new(&r->commons, stored, err);
    if (ctx) {
        TAILQ_INSERT_TAIL(&r->contexts, ctx, link);
        r->count++;
    }
    return ctx;
}

static context *create(roster *r, const char *language, const char *cwd, bool is_default,
                       error *err)
{
    AUTO_JSON json_t *stored =
        json_pack("{ss* ss* sb}", "language", language, "cwd", cwd, "default", is_default);
    context *ctx = enrol(r, stored, err);
    if (ctx)
        context_store(ctx);
    return ctx;
}

roster *roster_new(guest *g, bool saves_in_background, error *err)
{
    uv_loop_t *loop = guest_loop(g);
    context_file *file = context_file_open(loop, guest_dir_fd(g), err);
    if (!file)
        return NULL;
    roster *r = xalloc(sizeof *r);
    r->commons = (context_commons){.guest = g,
                                   .file = file,
                                   .saves_in_background = saves_in_background,
                                   .on_change = on_change,
                                   .owner = r};
    TAILQ_INIT(&r->contexts);
    uv_idle_init(loop, &r->after_change);
    r->after_change.data = r;
    return r;
}

static void enrol_stored(roster *r)
{
    const char *id;
    json_t *stored;
    error err;
    json_object_foreach ((json_t *)context_file_entries(r->commons.file), id, stored) {
        if (!enrol(r, stored, &err))
            log_warning("context_not_loaded", "context", id, "cause", err.message);
    }
    if (!context_file_lacks_changes(r->commons.file))
        return;
    /* The missing change may have been that a cell ran, in any of them. */
    context *ctx;
    TAILQ_FOREACH (ctx, &r->contexts, link) {
        ctx->memory.coverage = COVERAGE_BEHIND;
        ctx->memory.expects_rebuild = false;
        context_store(ctx);
    }
}

static void recall_held_output(roster *r)
{
    const history *h = r->commons.history;
    AUTO_LOG_CURSOR log_cursor cursor;
    log_cursor_open(&cursor, history_log(h), history_first_held(h));
    for (log_record record; log_cursor_next(&cursor, &record);) {
        if (record.kind != RECORD_HELD)
            continue;
        span payload = log_cursor_payload(&cursor, &record, record.len);
        context *ctx;
        TAILQ_FOREACH (ctx, &r->contexts, link)
            recorder_recall(ctx->recorder, &record, payload);
    }
}

void roster_start(roster *r)
{
    context_commons *c = &r->commons;
    bool is_new = json_object_size(context_file_entries(c->file)) == 0;
    c->watch = resource_watch_new(c->guest, !is_new);
    c->session = session_new("");
    c->history =
        history_new(output_log_open(guest_loop(c->guest), guest_dir_fd(c->guest), output_limits));
    enrol_stored(r);
    recall_held_output(r);

    const template *t = guest_template(c->guest);
    context *python = roster_default(r, NULL, NULL);
    if (python)
        context_start(python);
    for (size_t i = 0; is_new && i < template_kernel_count(t); i++) {
        if (template_kernel_at(t, i)->listed_at_start)
            roster_default(r, template_kernel_at(t, i)->language, NULL);
    }
}

guest *roster_guest(const roster *r)
{
    return r->commons.guest;
}

history *roster_history(const roster *r)
{
    return r->commons.history;
}

resource_watch *roster_resource_watch(const roster *r)
{
    return r->commons.watch;
}

context *roster_next(const roster *r, const context *previous)
{
    return previous ? TAILQ_NEXT(previous, link) : TAILQ_FIRST(&r->contexts);
}

context *roster_find(const roster *r, const char *id, error *err)
{
    context *ctx;
    TAILQ_FOREACH (ctx, &r->contexts, link) {
        if (strcmp(ctx->id, id) == 0)
            return ctx;
    }
    error_format(err, ERR_NOT_FOUND, "context %.64s was not found", id);
    return NULL;
}

context *roster_default(roster *r, const char *language, error *err)
{
    const template_kernel *spec =
        template_find_kernel(guest_template(r->commons.guest), language, err);
    if (!spec)
        return NULL;
    context *ctx;
    TAILQ_FOREACH (ctx, &r->contexts, link) {
        if (ctx->is_default && ctx->spec == spec)
            return ctx;
    }
    return create(r, spec->language, NULL, true, err);
}

context *roster_add(roster *r, const char *language, const char *cwd, error *err)
{
    return create(r, language, cwd, false, err);
}

void roster_delete(roster *r, context *ctx)
{
    TAILQ_REMOVE(&r->contexts, ctx, link);
    r->count--;
    context_delete(ctx);
}

static void advance_all(roster *r)
{
    context *ctx;
    TAILQ_FOREACH (ctx, &r->contexts, link)
        queue_advance(ctx);
}

void roster_hold(roster *r, bool verifies)
{
    r->commons.holds++;
    r->commons.verifies = r->commons.verifies || verifies;
    context *ctx;
    TAILQ_FOREACH (ctx, &r->contexts, link)
        saver_prepare(ctx);
}

void roster_release(roster *r)
{
    if (--r->commons.holds == 0)
        r->commons.verifies = false;
    advance_all(r);
}

void roster_set_paused(roster *r, bool paused)
{
    countdown_clock_pause(guest_clock(r->commons.guest), paused);
    if (!paused)
        resource_watch_wake(r->commons.watch);
    advance_all(r);
    on_change(r);
}

bool roster_has_running_cells(const roster *r)
{
    return resource_watch_running_cells(r->commons.watch) > 0;
}

bool roster_has_open_cells(const roster *r)
{
    const context *ctx = TAILQ_FIRST(&r->contexts);
    while (ctx && !ctx->queue.running && ctx->queue.waiting_count == 0)
        ctx = TAILQ_NEXT(ctx, link);
    return ctx != NULL;
}

void roster_interrupt_for_hibernation(roster *r)
{
    context *ctx;
    TAILQ_FOREACH (ctx, &r->contexts, link)
        queue_halt_running(ctx, HALT_HIBERNATING);
}

bool roster_has_saves_due(const roster *r)
{
    const context *ctx = TAILQ_FIRST(&r->contexts);
    while (ctx && !saver_is_due(ctx))
        ctx = TAILQ_NEXT(ctx, link);
    return ctx != NULL;
}

bool roster_save(roster *r)
{
    bool is_under_way = false;
    context *ctx;
    TAILQ_FOREACH (ctx, &r->contexts, link)
        is_under_way = saver_save_now(ctx) || is_under_way;
    return is_under_way;
}

bool roster_check_saves(const roster *r, error *err)
{
    const context *ctx;
    TAILQ_FOREACH (ctx, &r->contexts, link) {
        const char *cause = json_string_value(ctx->saver.failure);
        if (cause)
            return error_set(err, strstr(cause, strerror(ENOSPC)) ? ERR_NO_SPACE : ERR_CONFLICT,
                             "the variables of context %s could not be saved: %s", ctx->id, cause);
    }
    return true;
}

/* The last answer of a supervisor must fit in its socket's buffer. */
static void shorten_report(json_t *rows, int64_t unlisted)
{
    size_t count = json_array_size(rows);
    size_t kept = 0;
    for (size_t bytes = 0; kept < count && bytes < MAX_REPORT_BYTES; kept++)
        bytes += json_dumpb(json_array_get(rows, kept), NULL, 0, JSON_ENSURE_ASCII);
    while (json_array_size(rows) > kept)
        json_array_remove(rows, json_array_size(rows) - 1);
    unlisted += (int64_t)(count - kept);
    if (unlisted > 0)
        json_array_append_new(
            rows, json_pack("{sn so}", "name", "reason",
                            json_sprintf("%lld more are not listed", (long long)unlisted)));
}

json_t *roster_report(const roster *r)
{
    json_t *rows = json_array();
    int64_t unlisted = 0;
    const context *ctx;
    TAILQ_FOREACH (ctx, &r->contexts, link)
        unlisted += saver_report(ctx, rows);
    shorten_report(rows, unlisted);
    return json_pack("{so}", "not_kept", rows);
}

/* What a kernel that is rebuilt from this moment will lack, as fields of the context's entry. */
static json_t *foreseen_losses(context *ctx)
{
    recovery_owes_notice(ctx);
    if (ctx->phase != PHASE_READY || ctx->memory.coverage == COVERAGE_NO_CELLS ||
        ctx->skips_checkpoint)
        return json_object();
    json_t *rows = json_array();
    shorten_report(rows, saver_report(ctx, rows));
    int64_t names = MAX(ctx->saver.not_kept_total, ctx->memory.names_reported);
    return json_pack("{so sI}", "not_kept", rows, "names_reported", (json_int_t)names);
}

void roster_store_for_copying(roster *r)
{
    context *ctx;
    TAILQ_FOREACH (ctx, &r->contexts, link)
        context_store_with(ctx, foreseen_losses(ctx));
}

void roster_store_for_hibernation(roster *r, const char *cause, bool ends_more)
{
    context *ctx;
    TAILQ_FOREACH (ctx, &r->contexts, link) {
        json_t *fields = foreseen_losses(ctx);
        if (cause && ctx->memory.coverage != COVERAGE_NO_CELLS) {
            json_object_update_new(fields,
                                   json_pack("{ss sb}", "cause", cause, "expects_rebuild", false));
        } else if (cause && ends_more && ctx->is_default) {
            json_object_set_new(fields, "notice", json_pack("{ss}", "text", cause));
        } else if (json_object_size(fields) > 0) {
            json_object_set_new(fields, "expects_rebuild", json_true());
        }
        context_store_with(ctx, fields);
        recorder_log_held_anew(ctx->recorder);
    }
}

bool roster_sync(roster *r, error *err)
{
    context *ctx;
    TAILQ_FOREACH (ctx, &r->contexts, link)
        recovery_owes_notice(ctx);
    return context_file_sync(r->commons.file, err);
}

void roster_end_executions(roster *r, const char *cause)
{
    ending cut_off = {
        .error_name = "SandboxStopped", .error_value = span_of(cause), .variables = VARIABLES_LOST};
    ending unrun = {.error_name = "SandboxStopped",
                    .error_value = SPAN("This cell did not run, because the sandbox stopped first. "
                                        "The context goes back to its checkpoint.")};
    context *ctx;
    TAILQ_FOREACH (ctx, &r->contexts, link) {
        const context_memory *m = &ctx->memory;
        unrun.variables = m->coverage == COVERAGE_NO_CELLS ? VARIABLES_KEPT : VARIABLES_RESTORED;
        unrun.restored_to = m->saved_count;
        queue_fail_all(ctx,
                       m->coverage == COVERAGE_BEHIND || ctx->queue.running ? &cut_off : &unrun);
    }
}
