#include "server/sandboxes/export.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/id.h"
#include "base/log.h"
#include "base/worker.h"
#include "server/sandboxes/cluster/stored_snapshot.h"
#include "server/sandboxes/folder_archive.h"
#include "server/sandboxes/losses.h"
#include "server/sandboxes/snapshot_private.h"
#include "server/sandboxes/supervision.h"

typedef struct {
    export_order order;
    const isolation *isolation;
    const char *seal_key;
    pooled_template *version;
    sandbox *sandbox; /* one of these three */
    snapshot *snapshot;
    uint32_t volume_mb;
    char *dir; /* a snapshot's or a volume's */
    int spool; /* a sandbox's archive, less the manifest */
    json_t *manifest;
    error failure;
} export_job;

static bool write_folder(const export_job *job, isolation_place from, const held_history *history,
                         int fd, error *err)
{
    return folder_archive_write(job->isolation, from, pooled_template_get(job->version), history,
                                job->seal_key, fd, err);
}

static bool send_spool(int spool, int fd, error *err)
{
    AUTO_FREE char *bytes = xalloc(EXPORT_PIECE_BYTES);
    ssize_t len;
    for (off_t at = 0; (len = pread(spool, bytes, EXPORT_PIECE_BYTES, at)) > 0; at += len) {
        if (!file_write_all(fd, (span){bytes, (size_t)len}, err))
            return false;
    }
    return len == 0 || error_errno(err, errno, "read the archive back");
}

/* It has a history if it has memory. */
static bool write_snapshot(const export_job *job, error *err)
{
    held_history *history = held_history_new(job->dir, err);
    bool written = history && write_folder(job, (isolation_place){job->dir, SNAPSHOT_UID_SLOT},
                                           history, job->order.fd, err);
    held_history_free(history);
    return written;
}

static bool write_on_worker(void *data, error *err)
{
    export_job *job = data;
    /* Closing it frees the whole archive, which takes too long for the loop. */
    AUTO_FD int spool = TAKE_FD(job->spool);
    int fd = job->order.fd;
    *err = job->failure;
    if (err->code != ERR_NONE ||
        (job->snapshot &&
         !stored_snapshot_fetch(job->snapshot, pooled_template_get(job->version), err)) ||
        !export_write_manifest(fd, job->manifest, err))
        return false;
    if (job->snapshot)
        return write_snapshot(job, err);
    return send_spool(spool, fd, err);
}

static void on_written(void *data, const error *err)
{
    AUTO_FREE export_job *job = data;
    job->order.done(job->order.data, err);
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
    *job = (export_job){order, r->config->isolation, .seal_key = r->seal_key, .version = version,
                        .spool = -1};
    return job;
}

/* Only a copy can leave the checkpoints out. No record names it. */
static bool spool_files_only(const export_job *job, const held_history *history, error *err)
{
    char name[SANDBOX_ID_SIZE];
    AUTO_FREE char *dir =
        snapshot_folder_path(job->sandbox->registry, id_random_hex(name, sizeof name));
    isolation_place copy = {dir, SNAPSHOT_UID_SLOT};
    bool written = isolation_copy(job->isolation, sandbox_place(job->sandbox), &copy, 1,
                                  pooled_template_get(job->version), true, err) &&
                   write_folder(job, copy, history, job->spool, err);
    error why;
    if (!isolation_destroy(job->isolation, dir, &why))
        log_error("export_copy_not_removed", "cause", why.message);
    return written;
}

/* To a file with no name, so that a slow caller does not keep the sandbox frozen. */
static bool copy_on_worker(void *data, error *err)
{
    const operation *op = data;
    export_job *job = op->input.job;
    job->spool =
        open(op->sandbox->registry->config->state_dir, O_RDWR | O_TMPFILE | O_CLOEXEC, 0600);
    if (job->spool < 0)
        return error_errno(err, errno, "make a file for the archive");
    held_history *history = held_history_new(op->sandbox->dir, err);
    bool written = history && (op->input.drop_memory ? spool_files_only(job, history, err)
                                                     : write_folder(job, sandbox_place(op->sandbox),
                                                                    history, job->spool, err));
    held_history_free(history);
    return written;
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
        .steps = {supervision_clear, LOSSES_SURVEY, losses_save_browser,
                  SUPERVISION_FREEZE_FOR_COPYING, losses_report_copy, copy},
        .finally = {supervision_match_state},
    };
    export_job *job = job_new(s->registry, s->template_dir, order);
    if (!job)
        return;
    job->sandbox = sandbox_ref(s);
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

void export_volume(scope *sc, const volume *v, json_t *manifest, export_order order)
{
    const registry *r = sc->registry;
    export_job *job = xalloc(sizeof *job);
    *job = (export_job){order, r->config->isolation, .volume_mb = volume_size_mb(v),
                        .dir = xstrdup(volume_dir(v)), .manifest = manifest};
    worker_run(r->loop, write_volume_on_worker, on_written, job);
}
