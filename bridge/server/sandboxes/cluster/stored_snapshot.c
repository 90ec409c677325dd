#include "server/sandboxes/cluster/stored_snapshot.h"

#include "base/alloc.h"
#include "protocol/cluster.h"
#include "protocol/monitor.h"
#include "server/cluster/records.h"
#include "server/cluster/templates.h"
#include "server/cluster/transfers.h"
#include "server/sandboxes/cluster/presence.h"
#include "server/sandboxes/cluster/stay.h"
#include "server/sandboxes/folder_archive.h"

typedef struct {
    snapshot *snap;
    pooled_template *version;
    json_t *record;
    json_t *in_bucket;
    store_done done;
    void *data;
} sending;

static bool write_archive(void *data, int fd, error *err)
{
    const sending *job = data;
    const registry *r = job->snap->registry;
    return folder_archive_write_whole(r->config->isolation,
                                      (isolation_place){job->snap->dir, SNAPSHOT_UID_SLOT},
                                      pooled_template_get(job->version), r->seal_key, fd, err);
}

static bool send_on_worker(void *data, error *err)
{
    sending *job = data;
    AUTO_JSON json_t *holder = cluster_new_holder(SNAPSHOTS_FOLDER, basename(job->snap->dir));
    AUTO_JSON json_t *result = cluster_stream(
        cluster_of(job->snap->registry),
        json_pack("{ss sO}", "op", CLUSTER_STORE, "holder", holder), write_archive, job, err);
    job->in_bucket =
        json_pack("{sO sO*}", "holder", holder, "copy", json_object_get(result, "copy"));
    return result != NULL;
}

static void on_sent(void *data, const error *err)
{
    AUTO_FREE sending *job = data;
    if (err)
        cluster_abandon_holder(cluster_of(job->snap->registry),
                               json_get_string(job->in_bucket, "holder"));
    json_object_update(job->record, job->in_bucket);
    json_object_update_new(job->snap->in_bucket, job->in_bucket);
    pooled_template_release(job->version);
    job->done(job->data, err);
}

void stored_snapshot_send(snapshot *snap, json_t *record, store_done done, void *data)
{
    registry *r = snap->registry;
    error err;
    pooled_template *version = template_pool_get_version(r->templates, snap->template_dir, &err);
    if (!version) {
        done(data, &err);
        return;
    }
    cluster_use_template(cluster_of(r), snap->template_dir);
    sending *job = xalloc(sizeof *job);
    *job = (sending){snap, version, record, .done = done, .data = data};
    cluster_work(cluster_of(r), send_on_worker, on_sent, job);
}

typedef struct {
    const snapshot *snap;
    const template *template;
} fetching;

static bool fill(void *data, export_reader *reader, error *err)
{
    const fetching *job = data;
    const registry *r = job->snap->registry;
    memory_terms terms = {.may_have_memory = true, r->seal_key};
    return reader ? folder_archive_read(r->config->isolation,
                                        (isolation_place){job->snap->dir, SNAPSHOT_UID_SLOT},
                                        job->template, PRESENCE_MAX_BYTES, &terms, reader, err)
                  : error_set(err, ERR_INTERNAL, "snapshot %s has no copy", job->snap->id);
}

bool stored_snapshot_fetch(const snapshot *snap, const template *t, error *err)
{
    const registry *r = snap->registry;
    return !cluster_of(r) ||
           presence_ensure(&(presence_order){cluster_of(r), r->config->isolation, snap->dir,
                                             json_get_string(snap->in_bucket, "copy"), fill,
                                             &(fetching){snap, t}},
                           err);
}

/* A creation needs the template at once, so that is fetched ahead. */
void stored_snapshot_localise(const registry *r, json_t *record)
{
    if (!cluster_of(r))
        return;
    stay_localise(r, record);
    cluster_want_template(cluster_of(r), json_get_string(record, "template_dir"));
}
