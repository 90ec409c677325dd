#include "server/sandboxes/export.h"

#include "base/alloc.h"
#include "base/id.h"
#include "base/log.h"
#include "server/sandboxes/folder_archive.h"
#include "server/sandboxes/losses.h"
#include "server/sandboxes/snapshot_private.h"
#include "server/sandboxes/supervision.h"
#include "server/sandboxes/worker.h"

typedef struct {
    export_order order;
    const isolation *isolation;
    pooled_template *version;
    sandbox *sandbox; /* one of these three */
    snapshot *snapshot;
    uint32_t volume_mb;
    char *dir; /* its own, or for a sandbox that of a copy which no record names */
    held_history *history;
    json_t *manifest;
    error failure;
} export_job;

static isolation_place place_of(const export_job *job)
{
    return (isolation_place){job->dir, SNAPSHOT_UID_SLOT};
}

static bool write_on_worker(void *data, error *err)
{
    const export_job *job = data;
    *err = job->failure;
    bool written =
        err->code == ERR_NONE && export_write_manifest(job->order.fd, job->manifest, err) &&
        folder_archive_write(job->isolation, place_of(job), pooled_template_get(job->version),
                             job->history, job->order.fd, err);
    error why;
    if (job->sandbox && !isolation_destroy(job->isolation, job->dir, &why))
        log_error("export_copy_not_removed", "cause", why.message);
    return written;
}

static void on_written(void *data, const error *err)
{
    AUTO_FREE export_job *job = data;
    job->order.done(job->order.data, err);
    held_history_free(job->history);
    json_decref(job->manifest);
    pooled_template_release(job->version);
    sandbox_unref(job->sandbox);
    snapshot_unref(job->snapshot);
    free(job->dir);
}

/* The worker gets a manifest that shares nothing with the loop's objects. */
static void write_archive(export_job *job, uv_loop_t *loop, const sandbox_settings *settings,
                          const json_t *not_kept)
{
    AUTO_JSON json_t *manifest =
        job->order.describe(job->order.data, settings, pooled_template_get(job->version), not_kept);
    job->manifest = json_deep_copy(manifest);
    worker_run(loop, write_on_worker, on_written, job);
}

static export_job *job_new(registry *r, const char *template_dir, export_order order)
{
    error err = {0};
    pooled_template *version = template_pool_get_version(r->templates, template_dir, &err);
    if (!version) {
        error_format(&err, ERR_CONFLICT, "its template version, %s, is gone", template_dir);
        order.done(order.data, &err);
        return NULL;
    }
    export_job *job = xalloc(sizeof *job);
    *job = (export_job){order, r->config->isolation, .version = version};
    return job;
}

static bool copy_on_worker(void *data, error *err)
{
    const operation *op = data;
    export_job *job = op->input.job;
    isolation_place copy = place_of(job);
    return isolation_copy(job->isolation, sandbox_place(op->sandbox), &copy, 1,
                          pooled_template_get(job->version), op->input.drop_memory, err) &&
           (job->history = held_history_new(op->sandbox->dir, err));
}

static void copy(operation *op)
{
    operation_work(op, copy_on_worker);
}

static void on_copied(void *data, json_t *result, const error *err)
{
    export_job *job = data;
    if (err)
        job->failure = *err;
    write_archive(job, job->sandbox->registry->loop, &job->sandbox->settings,
                  json_object_get(result, "not_kept"));
}

void export_sandbox(sandbox *s, export_order order)
{
    static const operation_plan plan = {
        .steps = {supervision_clear, LOSSES_SURVEY, SUPERVISION_FREEZE_FOR_COPYING,
                  losses_report_copy, copy},
        .finally = {supervision_match_state},
    };
    export_job *job = job_new(s->registry, s->template_dir, order);
    if (!job)
        return;
    char name[SANDBOX_ID_SIZE];
    job->sandbox = sandbox_ref(s);
    job->dir = xasprintf("%s/" SNAPSHOTS_FOLDER "/%s", s->registry->config->state_dir,
                         id_random_hex(name, sizeof name));
    operation_start(s, &plan, (operation_input){.drop_memory = order.files_only, .job = job},
                    on_copied, job);
}

void export_snapshot(snapshot *snap, export_order order)
{
    export_job *job = job_new(snap->registry, snap->template_dir, order);
    if (!job)
        return;
    job->snapshot = snapshot_ref(snap);
    job->dir = xstrdup(snap->dir);
    write_archive(job, snap->registry->loop, &snap->settings, NULL);
}

static bool write_volume_on_worker(void *data, error *err)
{
    const export_job *job = data;
    return export_write_manifest(job->order.fd, job->manifest, err) &&
           folder_archive_write_volume(job->isolation, job->dir, job->volume_mb, job->order.fd,
                                       err);
}

void export_volume(registry *r, const volume *v, json_t *manifest, export_order order)
{
    export_job *job = xalloc(sizeof *job);
    *job = (export_job){order, r->config->isolation, .volume_mb = volume_size_mb(v),
                        .dir = xstrdup(volume_dir(v)), .manifest = manifest};
    worker_run(r->loop, write_volume_on_worker, on_written, job);
}
