/* A copy is made in four moves: the files are spooled, the record names the holder, the archive is
 * sent, and the record names the copy. Only then is the copy before it removed. */
#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/worker.h"
#include "protocol/cluster.h"
#include "protocol/monitor.h"
#include "protocol/stored_contexts.h"
#include "server/cluster/templates.h"
#include "server/cluster/transfers.h"
#include "server/sandboxes/cluster/stay.h"
#include "server/sandboxes/folder_archive.h"
#include "server/sandboxes/supervision.h"

enum { RETRY_MS = 5000, MAX_LISTED_CONTEXTS = 64 };

typedef struct {
    sandbox *sandbox;
    uint64_t number; /* a later one takes its place */
    bool is_whole;   /* the sandbox had no processes */
    int64_t taken_ms;
    int spool;
    json_t *contexts;
    json_t *request;
    json_t *result;
    bool has_changed;
    store_done done;
    void *data;
} storing;

static void finish(void *data, const error *err)
{
    AUTO_FREE storing *job = data;
    sandbox *s = job->sandbox;
    if (err)
        s->stay->retry_ms = clock_monotonic_ms() + RETRY_MS;
    fd_close(&job->spool);
    json_decref(job->contexts);
    json_decref(job->request);
    json_decref(job->result);
    job->done(job->data, err);
    sandbox_unref(s);
}

static void on_recorded(void *data, const error *err)
{
    const storing *job = data;
    sandbox *s = job->sandbox;
    if (!err && job->has_changed)
        cluster_sweep(cluster_of(s->registry), json_get_string(s->stay->in_bucket, "holder"),
                      json_get_string(job->result, "copy"));
    finish(data, err);
}

static void on_sent(void *data, const error *err)
{
    storing *job = data;
    sandbox *s = job->sandbox;
    json_t *in_bucket = s->stay->in_bucket;
    if (s->state == SANDBOX_KILLED)
        cluster_sweep(cluster_of(s->registry), json_get_string(in_bucket, "holder"), NULL);
    if (err || s->state == SANDBOX_KILLED || job->number != s->stay->store_count) {
        finish(job, err);
        return;
    }
    json_t *copy = json_object_get(job->result, "copy");
    job->has_changed =
        json_object_get(in_bucket, "copy") && !json_equal(copy, json_object_get(in_bucket, "copy"));
    json_object_update_new(in_bucket,
                           json_pack("{sO sI sO}", "copy", copy, "stored_ms",
                                     (json_int_t)job->taken_ms, "contexts", job->contexts));
    s->stay->is_current = job->is_whole;
    stay_save(s, on_recorded, job);
}

static bool send_on_worker(void *data, error *err)
{
    storing *job = data;
    lseek(job->spool, 0, SEEK_SET);
    job->result =
        cluster_call(cluster_of(job->sandbox->registry), TAKE(job->request), job->spool, err);
    return job->result != NULL;
}

static void send_archive(void *data, const error *err)
{
    storing *job = data;
    const json_t *in_bucket = job->sandbox->stay->in_bucket;
    if (err) {
        finish(job, err);
        return;
    }
    job->request = json_pack(
        "{ss ss ss* ss*}", "op", CLUSTER_STORE, "holder", json_get_string(in_bucket, "holder"),
        "previous", json_get_string(in_bucket, "copy"), "base", json_get_string(in_bucket, "base"));
    cluster_work(cluster_of(job->sandbox->registry), send_on_worker, on_sent, job);
}

/* Most sandboxes are killed before they have one, and then cost the bucket nothing. */
static void name_holder(void *data, const error *err)
{
    sandbox *s = ((storing *)data)->sandbox;
    if (err || json_object_get(s->stay->in_bucket, "holder")) {
        send_archive(data, err);
        return;
    }
    json_object_set_new(s->stay->in_bucket, "holder", cluster_new_holder(SANDBOXES_FOLDER, s->id));
    stay_save(s, send_archive, data);
}

/* By which the gateway finds a kernel whose sandbox has no node. A copy's kernels have
 * other ids. */
static json_t *list_contexts(const sandbox *s)
{
    AUTO_FD int dir = file_open_dir(AT_FDCWD, s->dir, NULL);
    bool is_copy = s->settings.is_fork || strchr(s->origin, ':');
    AUTO_JSON json_t *entries = is_copy || dir < 0 ? NULL : stored_contexts_read(dir, NULL, NULL);
    json_t *ids = json_array();
    const char *id;
    json_t *entry;
    json_object_foreach (entries, id, entry) {
        if (json_array_size(ids) < MAX_LISTED_CONTEXTS)
            json_array_append_new(ids, json_stringn(id, strnlen(id, SANDBOX_ID_SIZE)));
    }
    return ids;
}

static bool spool_on_worker(void *data, error *err)
{
    storing *job = data;
    const sandbox *s = job->sandbox;
    job->contexts = list_contexts(s);
    job->spool = open(s->registry->config->state_dir, O_RDWR | O_TMPFILE | O_CLOEXEC, 0600);
    if (job->spool < 0)
        return error_errno(err, errno, "make a file for the sandbox's copy");
    return folder_archive_write_whole(sandbox_isolation(s), sandbox_place(s), sandbox_template(s),
                                      s->registry->seal_key, job->spool, err);
}

static storing *storing_new(sandbox *s, store_done done, void *data)
{
    storing *job = xalloc(sizeof *job);
    *job = (storing){sandbox_ref(s), .spool = -1, .done = done, .data = data};
    return job;
}

static bool begin(storing *job, error *err)
{
    sandbox *s = job->sandbox;
    const cluster *c = cluster_of(s->registry);
    job->number = ++s->stay->store_count;
    job->taken_ms = clock_epoch_ms();
    s->stay->stores_at_ms = clock_monotonic_ms() + cluster_get_options(c)->store_s * INT64_C(1000);
    if (s->version)
        cluster_use_template(cluster_of(s->registry), s->template_dir);
    return s->version ||
           error_set(err, ERR_CONFLICT, "the template version of sandbox %s is gone", s->id);
}

void stay_store(operation *op)
{
    sandbox *s = op->sandbox;
    if (!s->stay || s->stay->is_away || s->stay->is_current || s->watch)
        return;
    storing *job = storing_new(s, operation_settle, operation_await(op));
    job->is_whole = true;
    error err;
    if (begin(job, &err))
        worker_run(s->registry->loop, spool_on_worker, name_holder, job);
    else
        finish(job, &err);
}

static void on_stored(void *data, const error *err)
{
    sandbox *s = data;
    s->stay->is_storing = false;
    s->registry->node->stores--;
    if (err && s->state != SANDBOX_KILLED && !s->stay->has_moved)
        log_warning("sandbox_not_stored", "sandbox", s->id, "cause", err->message);
    if (!err)
        node_store_those_due(s->registry);
}

static void on_stored_asleep(void *data, json_t *result, const error *err)
{
    (void)result;
    on_stored(data, err);
}

static bool spool_frozen_on_worker(void *data, error *err)
{
    return spool_on_worker(((const operation *)data)->input.job, err);
}

static void spool_frozen(operation *op)
{
    if (begin(op->input.job, &op->failure))
        operation_work(op, spool_frozen_on_worker);
}

static void on_thawed(void *data, json_t *result, const error *err)
{
    (void)result;
    name_holder(data, err);
}

/* One with processes is copied as a crash would leave it, just after a checkpoint. */
void stay_store_in_background(sandbox *s)
{
    static const operation_plan asleep = {.steps = {supervision_clear, stay_store}};
    static const operation_plan awake = {.steps = {supervision_freeze, spool_frozen},
                                         .finally = {supervision_match_state}};
    s->stay->is_storing = true;
    s->registry->node->stores++;
    storing *job = s->watch ? storing_new(s, on_stored, s) : NULL;
    if (job)
        operation_start(s, &awake, (operation_input){.job = job}, on_thawed, job);
    else
        operation_start(s, &asleep, (operation_input){0}, on_stored_asleep, s);
}
