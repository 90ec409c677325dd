#include "server/sandboxes/snapshot_private.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/id.h"
#include "base/log.h"
#include "base/worker.h"
#include "server/sandboxes/cluster/stored_snapshot.h"
#include "server/sandboxes/folder.h"
#include "server/sandboxes/losses.h"
#include "server/sandboxes/quota.h"
#include "server/sandboxes/record.h"
#include "server/sandboxes/supervision.h"

#define RECORD_KIND "snapshot"
#define DEFAULT_TAG "default"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."

enum { MAX_NAME_LEN = 128 };

typedef struct {
    const isolation *isolation;
    char *dir;
} removal;

static bool remove_on_worker(void *data, error *err)
{
    const removal *job = data;
    return isolation_destroy(job->isolation, job->dir, err);
}

static void on_folder_removed(void *data, const error *err)
{
    AUTO_FREE removal *job = data;
    if (err)
        log_error("snapshot_not_removed", "cause", err->message);
    free(job->dir);
}

/* Consumes dir. */
static void remove_folder(const registry *r, char *dir)
{
    removal *job = xalloc(sizeof *job);
    job->isolation = r->config->isolation;
    job->dir = dir;
    worker_run(r->loop, remove_on_worker, on_folder_removed, job);
}

char *snapshot_folder_path(const registry *r, const char *folder_name)
{
    return xasprintf("%s/" SNAPSHOTS_FOLDER "/%s", r->config->state_dir, folder_name);
}

snapshot *snapshot_ref(snapshot *snap)
{
    if (snap)
        snap->references++;
    return snap;
}

void snapshot_unref(snapshot *snap)
{
    if (!snap || --snap->references > 0)
        return;
    snap->owner->other_disk_mb -= snap->charged_mb;
    remove_folder(snap->registry, snap->dir);
    record_release_settings(&snap->settings);
    json_decref(snap->in_bucket);
    free(snap->id);
    free(snap->sandbox_id);
    free(snap->template_dir);
    free(snap);
}

static snapshot *from_record(scope *owner, const char *id, json_t *record, error *err)
{
    registry *r = owner->registry;
    const char *folder_name = json_get_string(record, "folder");
    const char *source_id = json_get_string(record, "sandbox_id");
    const char *version_dir = json_get_string(record, "template_dir");
    sandbox_settings settings;
    if (!record_to_settings(json_object_get(record, "settings"), &settings, NULL) || !folder_name ||
        !source_id || !version_dir) {
        record_release_settings(&settings);
        error_format(err, ERR_INVALID, "the stored snapshot %s is damaged", id);
        return NULL;
    }
    int64_t charged_mb = json_get_integer(record, "charged_mb", settings.limits.disk_mb);
    owner->other_disk_mb += charged_mb;
    snapshot *snap = xalloc(sizeof *snap);
    *snap = (snapshot){
        .registry = r,
        .owner = owner,
        .references = 1,
        .id = xstrdup(id),
        .dir = snapshot_folder_path(r, folder_name),
        .sandbox_id = xstrdup(source_id),
        .template_dir = xstrdup(version_dir),
        .named = json_is_true(json_object_get(record, "named")),
        .created_us = json_get_integer(record, "created_us", 0),
        .charged_mb = charged_mb,
        .settings = settings,
        .in_bucket = json_pack("{ss*}", "copy", json_get_string(record, "copy")),
    };
    return snap;
}

/* The list takes over the caller's reference. */
static void enlist(snapshot *snap)
{
    registry *r = snap->registry;
    snapshot *older = TAILQ_FIRST(&r->snapshots);
    while (older && older->created_us > snap->created_us)
        older = TAILQ_NEXT(older, link);
    if (older)
        TAILQ_INSERT_BEFORE(older, snap, link);
    else
        TAILQ_INSERT_TAIL(&r->snapshots, snap, link);
}

static void unlist(const scope *owner, const char *id)
{
    snapshot *snap = snapshot_find(owner, id);
    if (!snap)
        return;
    TAILQ_REMOVE(&owner->registry->snapshots, snap, link);
    snapshot_unref(snap);
}

static bool load(registry *r, const char *id, json_t *record, error *err)
{
    stored_snapshot_localise(r, record);
    scope *owner = registry_owner_of(r, record, err);
    snapshot *snap = owner ? from_record(owner, id, record, err) : NULL;
    if (snap)
        enlist(snap);
    return snap != NULL;
}

static void on_change(void *data, const char *id, json_t *record)
{
    const scope *everything = registry_owner_of(data, NULL, NULL);
    const snapshot *known = snapshot_find(everything, id);
    if (known && strcmp(basename(known->dir), json_get_string(record, "folder") ?: "") == 0)
        return;
    unlist(everything, id);
    error err;
    if (record && !load(data, id, record, &err))
        log_error("snapshot_not_loaded", "cause", err.message);
}

bool snapshot_load_all(registry *r, const json_t *folder_names, error *err)
{
    AUTO_JSON json_t *records = store_load(r->store, RECORD_KIND, err);
    AUTO_JSON json_t *folders_in_use = json_object();
    const char *id;
    json_t *record;
    json_object_foreach (records, id, record) {
        if (!load(r, id, record, err))
            return false;
        json_object_set_new(folders_in_use, json_get_string(record, "folder"), json_true());
    }
    for (size_t i = 0; records && i < json_array_size(folder_names); i++) {
        const char *name = json_string_value(json_array_get(folder_names, i));
        if (!json_object_get(folders_in_use, name))
            remove_folder(r, snapshot_folder_path(r, name));
    }
    store_watch(r->store, RECORD_KIND, on_change, r);
    return records != NULL;
}

char *snapshot_full_id(const scope *sc, const char *name)
{
    const char *prefix = strchr(name, '/') ? NULL : team_stored_name(sc->team);
    return xasprintf("%s%s%s%s", prefix ?: "", prefix ? "/" : "", name,
                     strchr(name, ':') ? "" : ":" DEFAULT_TAG);
}

snapshot *snapshot_find(const scope *sc, const char *id)
{
    AUTO_FREE char *whole = snapshot_full_id(sc, id);
    snapshot *snap = snapshot_next(sc, NULL);
    while (snap && strcmp(snap->id, whole) != 0)
        snap = snapshot_next(sc, snap);
    return snap;
}

snapshot *snapshot_next(const scope *sc, const snapshot *previous)
{
    snapshot *snap = previous ? TAILQ_NEXT(previous, link) : TAILQ_FIRST(&sc->registry->snapshots);
    while (snap && !scope_sees(sc, snap->owner))
        snap = TAILQ_NEXT(snap, link);
    return snap;
}

bool snapshot_check_name(const scope *owner, const char *name, error *err)
{
    size_t len = strspn(name, NAME_CHARACTERS);
    size_t tag_len = name[len] == ':' ? strspn(name + len + 1, NAME_CHARACTERS) : 0;
    if (len == 0 || name[tag_len ? len + 1 + tag_len : len] || strlen(name) > MAX_NAME_LEN)
        return error_set(err, ERR_INVALID,
                         "a snapshot's name is NAME or NAME:TAG, of up to %d letters, digits, "
                         "dots, dashes and underscores",
                         MAX_NAME_LEN);
    AUTO_FREE char *bare = xstrndup(name, len);
    template *namesake = scope_open_template(owner, bare, NULL);
    template_free(namesake);
    return !namesake || error_set(err, ERR_CONFLICT, "%s is the name of a template", bare);
}

bool snapshot_check_free(const scope *owner, const char *name, error *err)
{
    return snapshot_check_name(owner, name, err) &&
           (!snapshot_find(owner, name) ||
            error_set(err, ERR_CONFLICT, "snapshot %s exists already", name));
}

typedef struct {
    snapshot *snap;
    store_done done;
    void *data;
    json_t *record;
} addition;

static void write_record(void *data, const error *err)
{
    AUTO_FREE addition *a = data;
    AUTO_JSON json_t *record = a->record;
    if (err)
        a->done(a->data, err);
    else
        store_write(a->snap->registry->store, RECORD_KIND, a->snap->id, record, STORE_SYNCED,
                    a->done, a->data);
}

static void store_snapshot(snapshot *snap, json_t *record, store_done done, void *data)
{
    addition *a = xalloc(sizeof *a);
    *a = (addition){snap, done, data, json_incref(record)};
    if (snap->registry->node)
        stored_snapshot_send(snap, record, write_record, a);
    else
        write_record(a, NULL);
}

static void on_added(void *data, const error *err)
{
    AUTO_FREE addition *a = data;
    if (!err) {
        unlist(a->snap->owner, a->snap->id);
        enlist(snapshot_ref(a->snap));
    }
    a->done(a->data, err);
    snapshot_unref(a->snap);
}

void snapshot_put(scope *owner, const char *name, json_t *record, store_done done, void *data)
{
    AUTO_FREE char *id = snapshot_full_id(owner, name);
    json_object_set_new(record, "team", json_string(team_name(owner->team)));
    error err = {0};
    snapshot *snap = from_record(owner, id, record, &err);
    if (!snap) {
        done(data, &err);
        return;
    }
    addition *a = xalloc(sizeof *a);
    *a = (addition){snap, done, .data = data};
    store_snapshot(snap, record, on_added, a);
}

void snapshot_add(scope *owner, const char *name, json_t *record, store_done done, void *data)
{
    error err = {0};
    if (snapshot_check_free(owner, name, &err))
        snapshot_put(owner, name, record, done, data);
    else
        done(data, &err);
}

typedef struct {
    snapshot *snap;
    json_t *record;
    const template *version;
    sandbox_done done;
    void *data;
} taking;

static bool copy_folder_on_worker(void *data, error *err)
{
    const operation *op = data;
    const taking *t = op->input.job;
    return folder_copy(sandbox_isolation(op->sandbox), sandbox_place(op->sandbox),
                       &(isolation_place){t->snap->dir, SNAPSHOT_UID_SLOT}, 1, t->version,
                       op->input.drop_memory, err);
}

static void copy_folder(operation *op)
{
    operation_work(op, copy_folder_on_worker);
}

static bool seal_on_worker(void *data, error *err)
{
    const operation *op = data;
    const taking *t = op->input.job;
    return folder_sync_copy(t->snap->dir, err);
}

static void seal(operation *op)
{
    if (!operation_failed(op))
        operation_work(op, seal_on_worker);
}

/* The list follows the store, in the order of its writes, so that the two never disagree. */
static void on_saved(void *data, const error *err)
{
    operation *op = data;
    snapshot *snap = ((taking *)op->input.job)->snap;
    if (!err) {
        unlist(snap->owner, snap->id);
        enlist(snapshot_ref(snap));
        json_object_set_new(op->result, "id", json_string(snap->id));
        log_info("snapshot_taken", "snapshot", snap->id, "sandbox", snap->sandbox_id);
    }
    operation_settle(op, err);
}

static void save(operation *op)
{
    const taking *t = op->input.job;
    if (!operation_failed(op))
        store_snapshot(t->snap, t->record, on_saved, operation_await(op));
}

static void on_taken(void *data, json_t *result, const error *err)
{
    AUTO_FREE taking *t = data;
    snapshot_unref(t->snap);
    json_decref(t->record);
    t->done(t->data, result, err);
}

void snapshot_take(sandbox *s, snapshot_order order, sandbox_done done, void *data)
{
    static const operation_plan plan = {
        .steps = {supervision_clear, LOSSES_SURVEY, losses_save_browser,
                  SUPERVISION_FREEZE_FOR_COPYING, losses_report_copy, copy_folder},
        .finally = {supervision_match_state, seal, save},
    };
    error err = {0};
    if (!s->version)
        error_format(&err, ERR_CONFLICT, "the template version of sandbox %s is gone", s->id);
    if (!s->version || (order.name && !snapshot_check_name(s->owner, order.name, &err)) ||
        !quota_check_disk(s->owner, order.charged_mb ?: s->settings.limits.disk_mb, NULL, &err)) {
        done(data, NULL, &err);
        return;
    }
    char folder_name[SANDBOX_ID_SIZE];
    id_random_hex(folder_name, sizeof folder_name);
    AUTO_FREE char *id = snapshot_full_id(s->owner, order.name ? order.name : folder_name);
    taking *t = xalloc(sizeof *t);
    *t = (taking){.version = sandbox_template(s), .done = done, .data = data};
    t->record = json_pack("{ss ss ss ss sb sI so}", "team", team_name(s->owner->team), "folder",
                          folder_name, "sandbox_id", s->id, "template_dir", s->template_dir,
                          "named", order.name != NULL, "created_us",
                          (json_int_t)registry_creation_time_us(s->registry), "settings",
                          record_from_settings(&s->settings));
    if (order.charged_mb)
        json_object_set_new(t->record, "charged_mb", json_integer(order.charged_mb));
    t->snap = from_record(s->owner, id, t->record, NULL);
    operation_input input = {.drop_memory = order.files_only, .job = t};
    operation_start(s, &plan, input, on_taken, t);
}

typedef struct {
    snapshot *snap;
    sandbox_done done;
    void *data;
} deletion;

static void on_deleted(void *data, const error *err)
{
    AUTO_FREE deletion *d = data;
    AUTO_JSON json_t *result = err ? NULL : json_object();
    if (!err) {
        log_info("snapshot_deleted", "snapshot", d->snap->id);
        unlist(d->snap->owner, d->snap->id);
    }
    snapshot_unref(d->snap);
    d->done(d->data, result, err);
}

void snapshot_delete(snapshot *snap, sandbox_done done, void *data)
{
    deletion *d = xalloc(sizeof *d);
    *d = (deletion){snapshot_ref(snap), done, data};
    store_write(snap->registry->store, RECORD_KIND, snap->id, NULL, STORE_SYNCED, on_deleted, d);
}

scope *snapshot_owner(const snapshot *snap)
{
    return snap->owner;
}

const char *snapshot_id(const snapshot *snap)
{
    return snap->id;
}

bool snapshot_is_named(const snapshot *snap)
{
    return snap->named;
}

const char *snapshot_sandbox_id(const snapshot *snap)
{
    return snap->sandbox_id;
}

const char *snapshot_dir(const snapshot *snap)
{
    return snap->dir;
}

int64_t snapshot_created_us(const snapshot *snap)
{
    return snap->created_us;
}

const sandbox_settings *snapshot_get_settings(const snapshot *snap)
{
    return &snap->settings;
}

const char *snapshot_template_dir(const snapshot *snap)
{
    return snap->template_dir;
}
