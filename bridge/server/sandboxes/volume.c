/* A volume's folder is on disk before its record, and goes after it. */
#include "server/sandboxes/volume.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/id.h"
#include "base/log.h"
#include "base/worker.h"
#include "server/cluster/records.h"
#include "server/sandboxes/cluster/seat.h"
#include "server/sandboxes/folder.h"
#include "server/sandboxes/folder_archive.h"
#include "server/sandboxes/private.h"
#include "server/sandboxes/quota.h"

#define RECORD_KIND "volume"

enum { FORMAT_VERSION = 1, IDLE_MS = 2000, DEFAULT_SIZE_MB = 10 * 1024 };

struct volume {
    registry *registry;
    scope *owner;
    TAILQ_ENTRY(volume) link;
    char id[SANDBOX_ID_SIZE];
    char name[VOLUME_MAX_NAME_LEN + 1];
    char token[SANDBOX_TOKEN_SIZE];
    uint32_t size_mb;
    char *dir;
    json_t *in_bucket;     /* in a cluster: {holder, copy?} */
    export_reader *reader; /* while it is imported */
    uv_timer_t idle_timer;
    /* Set while it is made or deleted. It then holds its name, but cannot be found. */
    volume_done done;
    void *data;
};

scope *volume_owner(const volume *v)
{
    return v->owner;
}

const char *volume_id(const volume *v)
{
    return v->id;
}

const char *volume_name(const volume *v)
{
    return v->name;
}

const char *volume_token(const volume *v)
{
    return v->token;
}

uint32_t volume_size_mb(const volume *v)
{
    return v->size_mb;
}

const char *volume_dir(const volume *v)
{
    return v->dir;
}

json_t *volume_in_bucket(const volume *v)
{
    return v->in_bucket;
}

volume *volume_next(const scope *sc, const volume *previous)
{
    volume *v = previous ? TAILQ_NEXT(previous, link) : TAILQ_FIRST(&sc->registry->volumes);
    while (v && (v->done || !scope_sees(sc, v->owner)))
        v = TAILQ_NEXT(v, link);
    return v;
}

static volume *find(const scope *sc, const char *wanted, bool is_name, error *err)
{
    for (volume *v = NULL; (v = volume_next(sc, v));) {
        if (is_name ? v->owner == sc && strcmp(v->name, wanted) == 0 : strcmp(v->id, wanted) == 0)
            return v;
    }
    error_format(err, ERR_NOT_FOUND, "volume '%.128s' was not found", wanted);
    return NULL;
}

volume *volume_find(const scope *sc, const char *id, error *err)
{
    return find(sc, id, false, err);
}

volume *volume_find_by_name(const scope *sc, const char *name, error *err)
{
    return find(sc, name, true, err);
}

/* The first whose name does not come before that one. */
static volume *place_of(const registry *r, const char *name)
{
    volume *v = TAILQ_FIRST(&r->volumes);
    while (v && strcmp(v->name, name) < 0)
        v = TAILQ_NEXT(v, link);
    return v;
}

static volume *add(scope *owner, const char *id, const char *name, uint32_t size_mb)
{
    registry *r = owner->registry;
    volume *v = xalloc(sizeof *v);
    v->registry = r;
    v->owner = owner;
    v->size_mb = size_mb;
    owner->other_disk_mb += size_mb;
    snprintf(v->id, sizeof v->id, "%s", id);
    snprintf(v->name, sizeof v->name, "%s", name);
    v->dir = xasprintf("%s/" VOLUMES_FOLDER "/%s", r->config->state_dir, id);
    uv_timer_init(r->loop, &v->idle_timer);
    v->idle_timer.data = v;
    volume *later = place_of(r, name);
    if (later)
        TAILQ_INSERT_BEFORE(later, v, link);
    else
        TAILQ_INSERT_TAIL(&r->volumes, v, link);
    return v;
}

static void release(uv_handle_t *timer)
{
    volume *v = timer->data;
    json_decref(v->in_bucket);
    free(v->dir);
    free(v);
}

static void report(volume *v, const error *err)
{
    volume_done done = TAKE(v->done);
    if (done)
        done(v->data, err ? NULL : v, err);
}

static bool remove_folder(void *data, error *err)
{
    const volume *v = data;
    return isolation_destroy(v->registry->config->isolation, v->dir, err);
}

/* A folder that stays is removed at the next start. */
static void on_folder_removed(void *data, const error *err)
{
    volume *v = data;
    if (err)
        log_error("volume_not_removed", "volume", v->id, "cause", err->message);
    report(v, NULL);
    uv_close((uv_handle_t *)&v->idle_timer, release);
}

static void discard(volume *v)
{
    v->owner->other_disk_mb -= v->size_mb;
    TAILQ_REMOVE(&v->registry->volumes, v, link);
    isolation_release_volume(v->registry->config->isolation, v->dir);
    worker_run(v->registry->loop, remove_folder, on_folder_removed, v);
}

static void on_created(void *data, const error *err)
{
    volume *v = data;
    if (err)
        discard(v);
    else
        log_info("volume_created", "volume", v->id, "name", v->name);
    report(v, err);
}

static bool make_folder(void *data, error *err)
{
    volume *v = data;
    AUTO_FREE char *group = xasprintf("%s/..", v->dir);
    AUTO_FD int parent = folder_make(v->dir, err) ? file_open_dir(AT_FDCWD, group, err) : -1;
    return parent >= 0 &&
           (!v->reader || folder_archive_read_volume(v->registry->config->isolation, v->dir,
                                                     v->size_mb, v->reader, err)) &&
           (fsync(parent) == 0 || error_errno(err, errno, "sync %s", v->dir)) &&
           (!v->registry->node || seat_store_new_volume(v, v->reader != NULL, err));
}

static void save(void *data, const error *err)
{
    volume *v = data;
    AUTO_JSON json_t *record =
        json_pack("{si ss ss si ss*}", "version", FORMAT_VERSION, "name", v->name, "token",
                  v->token, "size_mb", v->size_mb, "team", team_stored_name(v->owner->team));
    json_object_update(record, v->in_bucket);
    const char *holder = json_get_string(v->in_bucket, "holder");
    if (err && holder)
        cluster_abandon_holder(v->registry->config->cluster, holder);
    if (err)
        on_created(v, err);
    else
        store_write(v->registry->store, RECORD_KIND, v->id, record, STORE_SYNCED, on_created, v);
}

static bool check_name(const scope *owner, const char *name, error *err)
{
    size_t len = strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-");
    if (len == 0 || len > VOLUME_MAX_NAME_LEN || name[len])
        return error_set(err, ERR_INVALID, "a volume's name is 1 to %d letters, digits, _ or -",
                         VOLUME_MAX_NAME_LEN);
    const volume *other = place_of(owner->registry, name);
    while (other && other->owner != owner)
        other = TAILQ_NEXT(other, link);
    return !other || strcmp(other->name, name) != 0 ||
           error_set(err, ERR_CONFLICT, "a volume named '%s' exists already", name);
}

static bool check_id(const registry *r, const char *id, error *err)
{
    const volume *v = TAILQ_FIRST(&r->volumes);
    while (v && strcmp(v->id, id) != 0)
        v = TAILQ_NEXT(v, link);
    return !v || error_set(err, ERR_CONFLICT, "volume %s exists already", id);
}

bool volume_exists(const scope *sc, const char *id)
{
    return !check_id(sc->registry, id, NULL);
}

void volume_create(scope *owner, const char *name, uint32_t size_mb, volume_done done, void *data)
{
    volume_import(owner, &(volume_order){name, .size_mb = size_mb}, done, data);
}

void volume_import(scope *owner, const volume_order *order, volume_done done, void *data)
{
    const registry *r = owner->registry;
    sandbox_limits usual = {.disk_mb = DEFAULT_SIZE_MB};
    quota_fit_defaults(owner, &usual);
    uint32_t size_mb = order->size_mb ?: usual.disk_mb;
    error err;
    /* Only the operator's restore has an id, and no quota holds that back. */
    if (!check_name(owner, order->name, &err) ||
        !(order->id ? check_id(r, order->id, &err)
                    : quota_check_disk(owner, size_mb, NULL, &err))) {
        done(data, NULL, &err);
        return;
    }
    char id[SANDBOX_ID_SIZE];
    volume *v = add(owner, order->id ?: registry_new_id(r, id), order->name, size_mb);
    id_random_hex(v->token, sizeof v->token);
    if (order->token)
        snprintf(v->token, sizeof v->token, "%s", order->token);
    v->in_bucket = json_object();
    v->reader = order->reader;
    v->done = done;
    v->data = data;
    worker_run(r->loop, make_folder, save, v);
}

json_t *volume_resolve_mounts(const scope *owner, const json_t *mounts, error *err)
{
    AUTO_JSON json_t *resolved = json_deep_copy(mounts) ?: json_array();
    for (size_t i = 0; i < json_array_size(resolved); i++) {
        json_t *mount = json_array_get(resolved, i);
        if (json_get_string(mount, "hostPath"))
            continue;
        const volume *v = volume_find_by_name(owner, json_get_string(mount, "volume") ?: "", err);
        if (!v) {
            err->code = ERR_INVALID;
            return NULL;
        }
        json_object_set_new(mount, "folder", json_sprintf(VOLUMES_FOLDER "/%s", v->id));
        json_object_set_new(mount, "size_mb", json_integer(v->size_mb));
    }
    return TAKE(resolved);
}

static bool is_among(const volume *v, const json_t *mounts)
{
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        const char *name = json_get_string(json_array_get(mounts, i), "volume");
        if (name && strcmp(name, v->name) == 0)
            return true;
    }
    return false;
}

static bool check_unused(const volume *v, error *err)
{
    for (const sandbox *s = NULL; (s = scope_next_own(v->owner, s));) {
        if (is_among(v, s->settings.mounts))
            return error_set(err, ERR_CONFLICT,
                             "volume '%s' is mounted by sandbox %s: kill that first", v->name,
                             s->id);
    }
    return true;
}

static void on_record_deleted(void *data, const error *err)
{
    volume *v = data;
    if (err) {
        report(v, err);
        return;
    }
    log_info("volume_deleted", "volume", v->id, "name", v->name);
    discard(v);
}

void volume_delete(volume *v, volume_done done, void *data)
{
    error err;
    if (!check_unused(v, &err)) {
        done(data, NULL, &err);
        return;
    }
    v->done = done;
    v->data = data;
    store_write(v->registry->store, RECORD_KIND, v->id, NULL, STORE_SYNCED, on_record_deleted, v);
}

static void on_idle(uv_timer_t *timer)
{
    const volume *v = timer->data;
    isolation_release_volume(v->registry->config->isolation, v->dir);
}

int volume_connect(volume *v, error *err)
{
    uv_timer_start(&v->idle_timer, on_idle, IDLE_MS, 0);
    return isolation_connect_volume(v->registry->config->isolation, v->dir, v->size_mb, err);
}

static bool load(registry *r, const char *id, const json_t *record, error *err)
{
    const char *name = json_get_string(record, "name");
    const char *token = json_get_string(record, "token");
    scope *owner = registry_owner_of(r, record, NULL);
    if (!owner || !name || !token || strlen(token) != SANDBOX_TOKEN_SIZE - 1)
        return error_set(err, ERR_INVALID, "the stored volume %s is damaged", id);
    volume *v = add(owner, id, name, (uint32_t)json_get_integer(record, "size_mb", 0));
    memcpy(v->token, token, sizeof v->token);
    v->in_bucket = json_pack("{ss* ss*}", "holder", json_get_string(record, "holder"), "copy",
                             json_get_string(record, "copy"));
    return true;
}

static void on_change(void *data, const char *id, json_t *record)
{
    volume *v = volume_find(registry_owner_of(data, NULL, NULL), id, NULL);
    error err;
    if (v && !record)
        discard(v);
    else if (record && check_id(data, id, NULL) && !load(data, id, record, &err))
        log_error("volume_not_loaded", "cause", err.message);
}

bool volume_load_all(registry *r, const json_t *folder_names, error *err)
{
    AUTO_JSON json_t *records = store_load_versioned(r->store, RECORD_KIND, FORMAT_VERSION, err);
    if (!records)
        return false;
    store_watch(r->store, RECORD_KIND, on_change, r);
    const char *id;
    json_t *value;
    json_object_foreach (records, id, value) {
        if (!load(r, id, value, err))
            return false;
    }
    for (size_t i = 0; i < json_array_size(folder_names); i++) {
        id = json_string_value(json_array_get(folder_names, i));
        if (!json_object_get(records, id))
            discard(add(registry_owner_of(r, NULL, NULL), id, "", 0));
    }
    return true;
}
