#include "server/sandboxes/fork.h"

#include "base/alloc.h"
#include "protocol/stored_contexts.h"
#include "server/sandboxes/cluster/stay.h"
#include "server/sandboxes/creation.h"
#include "server/sandboxes/folder.h"
#include "server/sandboxes/lifecycle.h"
#include "server/sandboxes/losses.h"
#include "server/sandboxes/supervision.h"

typedef struct {
    fork_order order;
    size_t starting;
    json_t *not_kept;
    fork_done done;
    void *data;
    fork_outcome outcomes[];
} fork_job;

/* What on_copy_started needs to know. */
typedef struct {
    fork_job *job;
    fork_outcome *outcome;
} starting_copy;

static void reserve_copies(operation *op)
{
    fork_job *job = op->input.job;
    const sandbox *parent = op->sandbox;
    registry *r = parent->registry;
    sandbox_settings settings = parent->settings;
    settings.is_fork = true;
    memcpy(settings.parent_id, parent->id, sizeof settings.parent_id);
    for (size_t i = 0; i < job->order.count; i++) {
        fork_outcome *o = &job->outcomes[i];
        pooled_template *version =
            template_pool_get_version(r->templates, parent->template_dir, &o->failure);
        if (version)
            o->copy =
                creation_reserve(parent->owner, version, parent->origin, &settings, &o->failure);
        stay_fork_from(o->copy, parent);
    }
    if (!job->outcomes[0].copy)
        op->failure = job->outcomes[0].failure;
}

static bool copy_folders_on_worker(void *data, error *err)
{
    const operation *op = data;
    fork_job *job = op->input.job;
    const sandbox *parent = op->sandbox;
    isolation_place places[FORK_MAX_COUNT];
    size_t count = 0;
    for (size_t i = 0; i < job->order.count; i++) {
        if (job->outcomes[i].copy)
            places[count++] = sandbox_place(job->outcomes[i].copy);
    }
    bool ok = folder_copy(sandbox_isolation(parent), sandbox_place(parent), places, count,
                          sandbox_template(job->outcomes[0].copy), false, err);
    /* A supervisor that is copied too hears of it when it wakes. */
    bool amends = job->order.fresh_seeds && !sandbox_saves_memory(parent);
    for (size_t i = 0; ok && amends && i < count; i++)
        ok = stored_contexts_want_fresh_seeds(places[i].dir, err);
    return ok;
}

static void copy_folders(operation *op)
{
    operation_work(op, copy_folders_on_worker);
}

static void finish(fork_job *job, const error *err)
{
    fork_report report = {job->outcomes, job->order.count, job->not_kept};
    job->done(job->data, err ? NULL : &report, err);
    for (size_t i = 0; i < job->order.count; i++)
        sandbox_unref(job->outcomes[i].copy);
    json_decref(job->not_kept);
    free(job);
}

static void on_copy_started(void *data, sandbox *s, const error *err)
{
    AUTO_FREE starting_copy *started = data;
    if (!s) {
        started->outcome->failure = *err;
        sandbox_unref(TAKE(started->outcome->copy));
    }
    if (--started->job->starting == 0)
        finish(started->job, NULL);
}

static void start_copies(void *data, json_t *result, const error *err)
{
    fork_job *job = data;
    job->not_kept = json_incref(json_object_get(result, "not_kept"));
    job->starting = 1;
    for (size_t i = 0; i < job->order.count; i++) {
        fork_outcome *o = &job->outcomes[i];
        if (o->copy && err) {
            lifecycle_kill(o->copy, NULL, NULL);
            sandbox_unref(TAKE(o->copy));
        } else if (o->copy) {
            starting_copy *started = xalloc(sizeof *started);
            *started = (starting_copy){job, o};
            o->copy->wants_fresh_seeds = job->order.fresh_seeds;
            job->starting++;
            creation_start_copy(o->copy, job->order.timeout_s, on_copy_started, started);
        }
    }
    if (--job->starting == 0)
        finish(job, err);
}

void fork_sandbox(sandbox *parent, fork_order order, fork_done done, void *data)
{
    static const operation_plan plan = {
        .steps = {reserve_copies, supervision_clear, LOSSES_SURVEY, losses_save_browser,
                  SUPERVISION_FREEZE_FOR_COPYING, losses_report_copy, copy_folders},
        .finally = {supervision_match_state},
    };
    fork_job *job = xalloc(sizeof *job + order.count * sizeof job->outcomes[0]);
    *job = (fork_job){.order = order, .done = done, .data = data};
    operation_start(parent, &plan, (operation_input){.job = job}, start_copies, job);
}
