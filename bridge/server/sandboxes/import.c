#include "server/sandboxes/import.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/id.h"
#include "base/log.h"
#include "base/worker.h"
#include "protocol/stored_contexts.h"
#include "server/sandboxes/capacity.h"
#include "server/sandboxes/cluster/stay.h"
#include "server/sandboxes/folder.h"
#include "server/sandboxes/folder_archive.h"
#include "server/sandboxes/kind_rules.h"
#include "server/sandboxes/operation.h"
#include "server/sandboxes/quota.h"
#include "server/sandboxes/record.h"
#include "server/sandboxes/snapshot_private.h"

#include <sys/param.h>
#include <sys/stat.h>

typedef struct {
    const import_order *order;
    registry *registry;
    /* Not yet in the registry. For a snapshot it only holds the folder, settings and template. */
    sandbox *draft;
    memory_terms memory;
    error failure;
    sandbox_done done;
    void *data;
} import_job;

/* As much of what the archive asks as a create could get here. */
static void fit_limits(const scope *owner, const template *t, sandbox_limits *limits)
{
    const registry_config *config = scope_config(owner);
    limits->cpu_count = MIN(limits->cpu_count, config->host.cpu_count);
    limits->memory_mb = (uint32_t)MIN(limits->memory_mb, config->host.memory_bytes / MIB);
    if (!capacity_check_limits(&config->host, &(sandbox_limits){.cpu_count = limits->cpu_count},
                               NULL))
        limits->cpu_count = 0;
    if (!capacity_check_limits(&config->host, limits, NULL))
        limits->memory_mb = 0;
    capacity_complete_limits(owner, t, limits);
}

static void set_token(char token[SANDBOX_TOKEN_SIZE], const char *kept)
{
    if (kept)
        snprintf(token, SANDBOX_TOKEN_SIZE, "%s", kept);
    else
        id_random_hex(token, SANDBOX_TOKEN_SIZE);
}

static sandbox *new_draft(scope *owner, const import_order *order, pooled_template *version)
{
    const registry *r = owner->registry;
    char id[SANDBOX_ID_SIZE];
    sandbox *s = sandbox_new(owner, order->identity.id ?: registry_new_id(r, id));
    s->version = version;
    s->origin = xstrdup(order->identity.origin ?: template_name(sandbox_template(s)));
    s->template_dir = xstrdup(template_dir(sandbox_template(s)));
    set_token(s->access_token, order->identity.access_token);
    set_token(s->traffic_token, order->identity.traffic_token);
    AUTO_JSON json_t *settings = record_from_settings(&order->settings);
    if (!record_to_settings(settings, &s->settings, NULL))
        abort();
    fit_limits(owner, sandbox_template(s), &s->settings.limits);
    s->state = SANDBOX_HIBERNATED;
    s->timeout_s = order->timeout_s;
    if (order->snapshot.id) {
        free(s->dir);
        s->dir = snapshot_folder_path(r, s->id);
    }
    return s;
}

static bool check_quotas(const sandbox *s, const import_order *order, error *err)
{
    return order->is_restore ||
           (order->snapshot.id ? quota_check_disk(s->owner, s->settings.limits.disk_mb, s, err)
                               : quota_check_new(s, err));
}

/* Making the folder settles a race with another import or a kill of the same id. */
static bool claim_place(sandbox *s, const import_order *order, error *err)
{
    if (order->snapshot.id ? !snapshot_check_free(s->owner, order->snapshot.id, err)
                           : !capacity_take_slot(s, err))
        return false;
    if (registry_find(s->registry, s->id, NULL))
        errno = EEXIST;
    else if (mkdir(s->dir, 0700) == 0)
        return true;
    return errno == EEXIST ? error_set(err, ERR_CONFLICT, "sandbox %s exists already", s->id)
                           : error_errno(err, errno, "make the sandbox's folder");
}

static void finish(import_job *job, const error *err)
{
    const char *name = job->order->snapshot.id;
    AUTO_FREE char *id = name ? snapshot_full_id(job->draft->owner, name) : xstrdup(job->draft->id);
    AUTO_JSON json_t *result = err ? NULL : json_pack("{ss}", "id", id);
    if (!err)
        log_info("imported", job->order->snapshot.id ? "snapshot" : "sandbox", id);
    sandbox_unref(job->draft);
    job->done(job->data, result, err);
    free(job);
}

static bool destroy_on_worker(void *data, error *err)
{
    const import_job *job = data;
    return isolation_destroy(sandbox_isolation(job->draft), job->draft->dir, err);
}

static void on_destroyed(void *data, const error *err)
{
    import_job *job = data;
    if (err)
        log_error("import_not_removed", "cause", err->message);
    finish(job, &job->failure);
}

static void fail(import_job *job, const error *err)
{
    job->failure = *err;
    worker_run(job->registry->loop, destroy_on_worker, on_destroyed, job);
}

static void on_snapshot_saved(void *data, const error *err)
{
    if (err)
        fail(data, err);
    else
        finish(data, NULL);
}

static void save_snapshot(import_job *job)
{
    const sandbox *s = job->draft;
    AUTO_JSON json_t *record = json_pack(
        "{ss ss ss sb sI so}", "folder", s->id, "sandbox_id", job->order->snapshot.sandbox_id,
        "template_dir", s->template_dir, "named", job->order->snapshot.is_named, "created_us",
        (json_int_t)registry_creation_time_us(job->registry), "settings",
        record_from_settings(&s->settings));
    snapshot_add(s->owner, job->order->snapshot.id, record, on_snapshot_saved, job);
}

static void save(operation *op)
{
    operation_save(op, STORE_SYNCED);
}

static void on_sandbox_saved(void *data, json_t *result, const error *err)
{
    (void)result;
    import_job *job = data;
    if (err) {
        registry_remove(job->draft);
        stay_forget(job->draft);
        fail(job, err);
    } else {
        finish(job, NULL);
    }
}

static void save_sandbox(import_job *job)
{
    static const operation_plan plan = {.steps = {save, stay_store}};
    sandbox *s = job->draft;
    s->created_us = registry_creation_time_us(job->registry);
    s->state_since_ms = s->created_us / 1000;
    if (job->order->identity.was_running) {
        s->state = SANDBOX_RUNNING;
        sandbox_set_timeout(s, s->timeout_s);
    }
    registry_add(s);
    operation_start(s, &plan, (operation_input){0}, on_sandbox_saved, job);
}

/* The callers of a restored sandbox did not ask for its rebuild, so their next cells are told. */
static bool unpack_on_worker(void *data, error *err)
{
    import_job *job = data;
    const sandbox *s = job->draft;
    AUTO_FREE char *mark = xasprintf("%s/" RESTORED_MARK, s->dir);
    return folder_archive_read(sandbox_isolation(s), sandbox_place(s), sandbox_template(s),
                               job->order->max_file_bytes, &job->memory, job->order->reader, err) &&
           (job->order->identity.id
                ? file_write(AT_FDCWD, mark, SPAN(""), 0600, err)
                : folder_has_memory(s->dir) || stored_contexts_expect_rebuild(s->dir, err)) &&
           folder_sync(s->dir, err);
}

static void on_unpacked(void *data, const error *err)
{
    import_job *job = data;
    if (job->memory.was_left_out)
        job->draft->lost_memory =
            xstrdup("The sandbox's processes were left out, since only the operator can import "
                    "memory that this bridge did not save.");
    if (err)
        fail(job, err);
    else if (job->order->snapshot.id)
        save_snapshot(job);
    else
        save_sandbox(job);
}

void import_archive(scope *owner, const import_order *order, sandbox_done done, void *data)
{
    registry *r = owner->registry;
    error err = {0};
    pooled_template *version = template_pool_get_version(r->templates, order->template_dir, &err);
    sandbox *draft = version ? new_draft(owner, order, version) : NULL;
    if (!draft || !kind_rules_choose(owner, &draft->settings, &err) ||
        !check_quotas(draft, order, &err) || !claim_place(draft, order, &err)) {
        sandbox_unref(draft);
        done(data, NULL, &err);
        return;
    }
    import_job *job = xalloc(sizeof *job);
    *job = (import_job){order, r, draft, .done = done, .data = data};
    job->memory = (memory_terms){sandbox_saves_memory(draft), r->seal_key,
                                 .needs_seal = !order->trusts_memory};
    worker_run(r->loop, unpack_on_worker, on_unpacked, job);
}
