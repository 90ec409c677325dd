/* One snapshot under further names. The copies share its layers, and so cost no disk. */
#include "base/alloc.h"
#include "base/id.h"
#include "base/worker.h"
#include "server/sandboxes/cluster/stored_snapshot.h"
#include "server/sandboxes/folder.h"
#include "server/sandboxes/quota.h"
#include "server/sandboxes/record.h"
#include "server/sandboxes/snapshot_private.h"

/* To the team's disk quota, for each. */
enum { CHARGED_MB = 1 };

typedef struct {
    snapshot *from;
    pooled_template *version;
    json_t *records; /* by name */
    isolation_place *places;
    size_t count;
    size_t awaited;
    error failure;
    store_done done;
    void *data;
} copying;

static bool copy_on_worker(void *data, error *err)
{
    const copying *c = data;
    const isolation *iso = c->from->registry->config->isolation;
    bool is_whole =
        stored_snapshot_fetch(c->from, pooled_template_get(c->version), err) &&
        isolation_copy(iso, (isolation_place){c->from->dir, SNAPSHOT_UID_SLOT}, c->places, c->count,
                       pooled_template_get(c->version), false, err);
    for (size_t i = 0; is_whole && i < c->count; i++)
        is_whole = folder_sync_copy(c->places[i].dir, err);
    /* What stays after a second failure is removed at the next start. */
    for (size_t i = 0; !is_whole && i < c->count; i++)
        (void)!isolation_destroy(iso, c->places[i].dir, &(error){0});
    return is_whole;
}

static void settle(void *data, const error *err)
{
    copying *c = data;
    if (err)
        c->failure = *err;
    if (--c->awaited > 0)
        return;
    c->done(c->data, c->failure.code == ERR_NONE ? NULL : &c->failure);
    snapshot_unref(c->from);
    pooled_template_release(c->version);
    json_decref(c->records);
    for (size_t i = 0; i < c->count; i++)
        free((char *)c->places[i].dir);
    free(c->places);
    free(c);
}

static void store_records(void *data, const error *err)
{
    copying *c = data;
    const char *name;
    json_t *record;
    json_object_foreach (err ? NULL : c->records, name, record) {
        c->awaited++;
        snapshot_put(c->from->owner, name, record, settle, c);
    }
    settle(c, err);
}

static void add_target(copying *c, const char *name, const sandbox_settings *settings)
{
    registry *r = c->from->registry;
    char folder[SANDBOX_ID_SIZE];
    id_random_hex(folder, sizeof folder);
    c->places[c->count++] = (isolation_place){snapshot_folder_path(r, folder), SNAPSHOT_UID_SLOT};
    json_object_set_new(c->records, name,
                        json_pack("{ss si ss ss sb sI so}", "folder", folder, "charged_mb",
                                  CHARGED_MB, "sandbox_id", c->from->sandbox_id, "template_dir",
                                  c->from->template_dir, "named", true, "created_us",
                                  (json_int_t)registry_creation_time_us(r), "settings",
                                  record_from_settings(settings)));
}

void snapshot_copy(snapshot *from, const json_t *names, json_t *env, json_t *metadata,
                   store_done done, void *data)
{
    error err = {0};
    int64_t disk_mb = (int64_t)json_array_size(names) * CHARGED_MB;
    pooled_template *version =
        quota_check_disk(from->owner, disk_mb, NULL, &err)
            ? template_pool_get_version(from->registry->templates, from->template_dir, &err)
            : NULL;
    if (!version) {
        done(data, &err);
        return;
    }
    copying *c = xalloc(sizeof *c);
    *c = (copying){.from = snapshot_ref(from),
                   .version = version,
                   .records = json_object(),
                   .places = xalloc(json_array_size(names) * sizeof *c->places),
                   .awaited = 1,
                   .done = done,
                   .data = data};
    sandbox_settings settings = from->settings;
    settings.env = env;
    settings.metadata = metadata;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (!json_object_get(c->records, name))
            add_target(c, name, &settings);
    }
    worker_run(from->registry->loop, copy_on_worker, store_records, c);
}
