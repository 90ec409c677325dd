#include "base/alloc.h"
#include "base/log.h"
#include "protocol/sandbox_variables.h"
#include "supervisor/context/internal.h"

#include <sys/param.h>

enum { MAX_CONTEXTS = 256, MAX_REPORT_BYTES = 96 * 1024 };

static const log_limits output_limits = {
    .segment_bytes = 16 * MIB, .kept_bytes = 512 * MIB, .max_bytes = GIB};

typedef struct waiter {
    LIST_ENTRY(waiter) link;
    context_list *contexts;
    context_list_wait_fn *is_done;
    void *data;
    countdown deadline;
    bool is_overdue;
} waiter;

struct context_list {
    context_shared shared;
    TAILQ_HEAD(, context) contexts;
    size_t count;
    LIST_HEAD(, waiter) waiters;
    uv_idle_t after_change;
};

static void ask_waiters(uv_idle_t *idle)
{
    context_list *list = idle->data;
    uv_idle_stop(idle);
    for (waiter *w = LIST_FIRST(&list->waiters), *next; w; w = next) {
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
    context_list *list = owner;
    if (!LIST_EMPTY(&list->waiters))
        uv_idle_start(&list->after_change, ask_waiters);
}

static void on_waiter_overdue(void *owner)
{
    waiter *w = owner;
    w->is_overdue = true;
    on_change(w->contexts);
}

void context_list_wait(context_list *list, int64_t wait_ms, context_list_wait_fn *is_done,
                       void *data)
{
    waiter *w = xalloc(sizeof *w);
    *w = (waiter){.contexts = list, .is_done = is_done, .data = data};
    LIST_INSERT_HEAD(&list->waiters, w, link);
    if (wait_ms > 0)
        countdown_start(&w->deadline, guest_clock(list->shared.guest), wait_ms, on_waiter_overdue,
                        w);
    on_change(list);
}

static context *add_entry(context_list *list, const json_t *stored, error *err)
{
    if (list->count >= MAX_CONTEXTS) {
        error_format(err, ERR_BUSY, "a sandbox holds at most %d contexts: delete one first",
                     MAX_CONTEXTS);
        return NULL;
    }
    context *ctx = context_new(&list->shared, stored, err);
    if (ctx) {
        TAILQ_INSERT_TAIL(&list->contexts, ctx, link);
        list->count++;
    }
    return ctx;
}

context *context_list_add(context_list *list, const char *language, const char *cwd, json_t *env,
                          bool is_default, error *err)
{
    AUTO_JSON json_t *stored = json_pack("{ss* ss* sO* sb}", "language", language, "cwd", cwd,
                                         "env", env, "default", is_default);
    context *ctx = add_entry(list, stored, err);
    if (ctx)
        variables_store(ctx, NULL);
    return ctx;
}

context_list *context_list_new(guest *g, bool saves_in_background, error *err)
{
    uv_loop_t *loop = guest_loop(g);
    context_file *file = context_file_open(loop, guest_dir_fd(g), err);
    if (!file)
        return NULL;
    context_list *list = xalloc(sizeof *list);
    list->shared = (context_shared){.guest = g,
                                    .file = file,
                                    .saves_in_background = saves_in_background,
                                    .on_change = on_change,
                                    .owner = list};
    TAILQ_INIT(&list->contexts);
    uv_idle_init(loop, &list->after_change);
    list->after_change.data = list;
    return list;
}

static void add_stored_entries(context_list *list)
{
    const char *id;
    json_t *stored;
    error err;
    json_object_foreach ((json_t *)context_file_entries(list->shared.file), id, stored) {
        if (!add_entry(list, stored, &err))
            log_warning("context_not_loaded", "context", id, "cause", err.message);
    }
    if (!context_file_lacks_changes(list->shared.file))
        return;
    /* The missing change may have been that a cell ran, in any of them. */
    context *ctx;
    TAILQ_FOREACH (ctx, &list->contexts, link) {
        ctx->variables.coverage = COVERAGE_BEHIND;
        ctx->variables.expects_rebuild = false;
        variables_store(ctx, NULL);
    }
}

static void recall_held_output(context_list *list)
{
    const history *h = list->shared.history;
    AUTO_LOG_CURSOR log_cursor cursor;
    log_cursor_open(&cursor, history_log(h), history_first_held(h));
    for (log_record record; log_cursor_next(&cursor, &record);) {
        if (record.kind != RECORD_HELD)
            continue;
        span payload = log_cursor_payload(&cursor, &record, record.len);
        context *ctx;
        TAILQ_FOREACH (ctx, &list->contexts, link)
            recorder_recall(ctx->recorder, &record, payload);
    }
}

static history *open_history(guest *g)
{
    const shim_link *shim = guest_shim(g);
    return history_new(output_log_open(guest_loop(g), guest_dir_fd(g), output_limits),
                       shim->ran_out_of_memory ? "OutOfMemory" : "SandboxStopped",
                       shim->lost_memory);
}

/* Processes went too, so a default context tells of it even if it had no variables. */
static void note_lost_memory(context *ctx, const char *why)
{
    context_variables *v = &ctx->variables;
    AUTO_JSON json_t *cause = json_string(why);
    v->expects_rebuild = false;
    if (v->coverage != COVERAGE_NO_CELLS) {
        json_decref(v->cause);
        v->cause = TAKE(cause);
    } else if (ctx->is_default && !v->notice) {
        v->notice = json_pack("{sO}", "text", cause);
    }
    variables_store(ctx, NULL);
}

static void want_fresh_seeds(context *ctx)
{
    ctx->variables.fresh_seeds = true;
    variables_store(ctx, NULL);
}

void context_list_renew(context_list *list, const json_t *request, json_t *changes)
{
    list->shared.saves_in_background = !json_is_false(json_object_get(request, "checkpoints"));
    context_list_tell_kernels(list, changes, json_is_true(json_object_get(request, "fresh_seeds")));
}

void context_list_tell_kernels(context_list *list, json_t *changes, bool fresh_seeds)
{
    if (!fresh_seeds && json_object_size(changes) == 0)
        return;
    AUTO_JSON json_t *content = json_pack("{sb sO}", "fresh_seeds", fresh_seeds, "env", changes);
    context *ctx;
    TAILQ_FOREACH (ctx, &list->contexts, link) {
        if (fresh_seeds)
            want_fresh_seeds(ctx);
        if (ctx->kernel && ctx->spec->checkpoints)
            kernel_client_request(ctx->kernel, CHANNEL_SHELL, "renew_request", content, NULL);
    }
}

void context_list_start(context_list *list, bool fresh_seeds)
{
    context_shared *c = &list->shared;
    bool is_new = json_object_size(context_file_entries(c->file)) == 0;
    c->watch = resource_watch_new(c->guest, !is_new);
    c->session = session_new("");
    c->history = open_history(c->guest);
    add_stored_entries(list);
    recall_held_output(list);
    const char *lost_memory = guest_shim(c->guest)->lost_memory;
    context *ctx;
    TAILQ_FOREACH (ctx, &list->contexts, link) {
        if (lost_memory)
            note_lost_memory(ctx, lost_memory);
        if (fresh_seeds)
            want_fresh_seeds(ctx);
    }

    const template *t = guest_template(c->guest);
    context *python = context_list_default(list, NULL, NULL);
    if (python)
        kernel_manager_start(python);
    for (size_t i = 0; is_new && i < template_kernel_count(t); i++) {
        if (template_kernel_at(t, i)->listed_at_start)
            context_list_default(list, template_kernel_at(t, i)->language, NULL);
    }
}

guest *context_list_guest(const context_list *list)
{
    return list->shared.guest;
}

history *context_list_history(const context_list *list)
{
    return list->shared.history;
}

resource_watch *context_list_resource_watch(const context_list *list)
{
    return list->shared.watch;
}

context *context_list_next(const context_list *list, const context *previous)
{
    return previous ? TAILQ_NEXT(previous, link) : TAILQ_FIRST(&list->contexts);
}

context *context_list_find(const context_list *list, const char *id, error *err)
{
    context *ctx;
    TAILQ_FOREACH (ctx, &list->contexts, link) {
        if (strcmp(ctx->id, id) == 0)
            return ctx;
    }
    error_format(err, ERR_NOT_FOUND, "context %.64s was not found", id);
    return NULL;
}

char *context_list_default_cwd(const context_list *list)
{
    AUTO_JSON json_t *env = guest_environment(list->shared.guest, NULL);
    const char *chosen = json_get_string(env, SANDBOX_VARIABLE_WORKDIR);
    return xstrdup(chosen && *chosen == '/' ? chosen : GUEST_HOME);
}

context *context_list_default(context_list *list, const char *language, error *err)
{
    const template_kernel *spec =
        template_find_kernel(guest_template(list->shared.guest), language, err);
    if (!spec)
        return NULL;
    context *ctx;
    TAILQ_FOREACH (ctx, &list->contexts, link) {
        if (ctx->is_default && ctx->spec == spec)
            return ctx;
    }
    AUTO_FREE char *cwd = context_list_default_cwd(list);
    return context_list_add(list, spec->language, cwd, NULL, true, err);
}

void context_list_delete(context_list *list, context *ctx)
{
    TAILQ_REMOVE(&list->contexts, ctx, link);
    list->count--;
    context_delete(ctx);
}

static void advance_all(context_list *list)
{
    context *ctx;
    TAILQ_FOREACH (ctx, &list->contexts, link)
        kernel_manager_advance(ctx);
}

void context_list_hold(context_list *list, bool verifies)
{
    list->shared.holds++;
    list->shared.verifies = list->shared.verifies || verifies;
    context *ctx;
    TAILQ_FOREACH (ctx, &list->contexts, link)
        saver_prepare(ctx);
}

void context_list_release(context_list *list)
{
    if (--list->shared.holds == 0)
        list->shared.verifies = false;
    advance_all(list);
}

void context_list_set_paused(context_list *list, bool paused)
{
    countdown_clock_pause(guest_clock(list->shared.guest), paused);
    if (!paused)
        resource_watch_wake(list->shared.watch);
    advance_all(list);
    on_change(list);
}

bool context_list_has_running_cells(const context_list *list)
{
    return resource_watch_running_cells(list->shared.watch) > 0;
}

bool context_list_has_open_cells(const context_list *list)
{
    const context *ctx = TAILQ_FIRST(&list->contexts);
    while (ctx && !queue_has_open_cells(ctx))
        ctx = TAILQ_NEXT(ctx, link);
    return ctx != NULL;
}

void context_list_interrupt_for_hibernation(context_list *list)
{
    context *ctx;
    TAILQ_FOREACH (ctx, &list->contexts, link)
        queue_halt_running(ctx, HALT_HIBERNATING);
}

bool context_list_has_saves_due(const context_list *list)
{
    const context *ctx = TAILQ_FIRST(&list->contexts);
    while (ctx && !saver_is_due(ctx))
        ctx = TAILQ_NEXT(ctx, link);
    return ctx != NULL;
}

bool context_list_save(context_list *list)
{
    bool is_under_way = false;
    context *ctx;
    TAILQ_FOREACH (ctx, &list->contexts, link)
        is_under_way = saver_save_now(ctx) || is_under_way;
    return is_under_way;
}

/* A disk image that met a full host is read-only. */
static bool is_for_lack_of_space(const char *cause)
{
    return strstr(cause, strerror(ENOSPC)) || strstr(cause, strerror(EROFS));
}

bool context_list_check_saves(const context_list *list, error *err)
{
    const context *ctx;
    TAILQ_FOREACH (ctx, &list->contexts, link) {
        const char *cause = saver_failure(ctx);
        if (cause)
            return error_set(err, is_for_lack_of_space(cause) ? ERR_NO_SPACE : ERR_CONFLICT,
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

json_t *context_list_report(const context_list *list)
{
    json_t *rows = json_array();
    int64_t unlisted = 0;
    const context *ctx;
    TAILQ_FOREACH (ctx, &list->contexts, link)
        unlisted += saver_report(ctx, rows);
    shorten_report(rows, unlisted);
    return json_pack("{so}", "not_kept", rows);
}

/* What a kernel that is rebuilt from this moment will lack, as fields of the context's entry. */
static json_t *foreseen_losses(context *ctx)
{
    variables_owe_notice(ctx);
    if (!context_is_ready(ctx) || ctx->variables.coverage == COVERAGE_NO_CELLS ||
        ctx->skips_checkpoint)
        return json_object();
    json_t *rows = json_array();
    shorten_report(rows, saver_report(ctx, rows));
    int64_t names = MAX(saver_count_not_kept(ctx), ctx->variables.names_reported);
    return json_pack("{so sI}", "not_kept", rows, "names_reported", (json_int_t)names);
}

void context_list_store_for_copying(context_list *list)
{
    context *ctx;
    TAILQ_FOREACH (ctx, &list->contexts, link)
        variables_store(ctx, foreseen_losses(ctx));
}

void context_list_store_for_hibernation(context_list *list, const char *cause, bool ends_more)
{
    context *ctx;
    TAILQ_FOREACH (ctx, &list->contexts, link) {
        json_t *fields = foreseen_losses(ctx);
        if (cause && ctx->variables.coverage != COVERAGE_NO_CELLS) {
            json_object_update_new(fields,
                                   json_pack("{ss sb}", "cause", cause, "expects_rebuild", false));
        } else if (cause && ends_more && ctx->is_default) {
            json_object_set_new(fields, "notice", json_pack("{ss}", "text", cause));
        } else if (json_object_size(fields) > 0) {
            json_object_set_new(fields, "expects_rebuild", json_true());
        }
        variables_store(ctx, fields);
        recorder_log_held_anew(ctx->recorder);
    }
}

bool context_list_sync(context_list *list, error *err)
{
    context *ctx;
    TAILQ_FOREACH (ctx, &list->contexts, link)
        variables_owe_notice(ctx);
    return context_file_sync(list->shared.file, err);
}

void context_list_end_executions(context_list *list, const char *cause)
{
    ending cut_off = {
        .error_name = "SandboxStopped", .error_value = span_of(cause), .variables = VARIABLES_LOST};
    ending unrun = {.error_name = "SandboxStopped",
                    .error_value = SPAN("This cell did not run, because the sandbox stopped first. "
                                        "The context goes back to its checkpoint.")};
    context *ctx;
    TAILQ_FOREACH (ctx, &list->contexts, link) {
        const context_variables *v = &ctx->variables;
        unrun.variables = v->coverage == COVERAGE_NO_CELLS ? VARIABLES_KEPT : VARIABLES_RESTORED;
        unrun.restored_to = v->saved_count;
        queue_fail_all(ctx, v->coverage == COVERAGE_BEHIND || ctx->running ? &cut_off : &unrun);
    }
}
