/* Opening a state folder, in whatever condition a crash or a reboot left it.
 *
 * The store is the truth. A folder that it does not name belongs to a creation that was never
 * acknowledged or to a kill that was, and is removed. */
#include "base/alloc.h"
#include "base/file.h"
#include "base/id.h"
#include "server/sandboxes/capacity.h"
#include "server/sandboxes/cluster/stay.h"
#include "server/sandboxes/egress.h"
#include "server/sandboxes/folder.h"
#include "server/sandboxes/lifecycle.h"
#include "server/sandboxes/meter.h"
#include "server/sandboxes/record.h"
#include "server/sandboxes/secret.h"
#include "server/sandboxes/snapshot_private.h"
#include "server/sandboxes/supervision.h"
#include "server/sandboxes/vault.h"
#include "server/sandboxes/volume.h"

#define NODE_RECORD_KIND "node"

static void load_seal_key(registry *r, const json_t *node)
{
    const char *key = json_get_string(node, "seal_key");
    if (key) {
        snprintf(r->seal_key, sizeof r->seal_key, "%s", key);
        return;
    }
    AUTO_JSON json_t *record =
        json_pack("{ss sI ss}", "id", r->node_id, "uid", (json_int_t)r->config->owner, "seal_key",
                  id_random_hex(r->seal_key, sizeof r->seal_key));
    store_write(r->store, NODE_RECORD_KIND, "self", record, STORE_SYNCED, NULL, NULL);
}

/* The node's record is the first ever written, so a store without it has never known a sandbox. */
static bool load_node(registry *r, bool folders_exist, error *err)
{
    AUTO_JSON json_t *records = store_load(r->store, NODE_RECORD_KIND, err);
    if (!records)
        return false;
    const json_t *node = json_object_get(records, "self");
    const char *id = json_get_string(node, "id");
    if (id) {
        snprintf(r->node_id, sizeof r->node_id, "%s", id);
        if (json_get_integer(node, "uid", -1) != r->config->owner)
            return error_set(err, ERR_DENIED,
                             "%s belongs to the user with id %lld: run as that user",
                             r->config->state_dir, (long long)json_get_integer(node, "uid", -1));
    } else if (folders_exist) {
        return error_set(err, ERR_CONFLICT,
                         "%s holds sandboxes, snapshots or volumes, but " STORE_FILE
                         " is missing or empty: "
                         "restore it, or move those folders away",
                         r->config->state_dir);
    } else {
        id_random_hex(r->node_id, sizeof r->node_id);
    }
    load_seal_key(r, node);
    return true;
}

static bool load_teams(registry *r, error *err)
{
    if (!(r->teams = team_list_load(r->store, err)) ||
        !(r->keys = key_list_load(r->loop, r->store, r->teams, err)))
        return false;
    r->audit = audit_new(r->loop, r->config->state_dir, r->teams);
    r->ledger = ledger_new(r->store);
    return true;
}

static bool load_secrets(registry *r, error *err)
{
    return (r->vault = vault_open(r->config->state_dir, r->config->secrets_key, err)) &&
           secret_load_all(r, err) && egress_load(r, err);
}

/* The record says what was last acknowledged, and the supervisor whether processes are left. */
static void adopt(sandbox *s)
{
    static const operation_plan clear = {.steps = {supervision_clear}, .needs_no_files = true};
    registry *r = s->registry;
    stay_resume(s);
    r->slot_taken[s->uid_slot] = true;
    r->last_created_us = s->created_us;
    s->version = template_pool_get_version(r->templates, s->template_dir, NULL);
    bool had_processes = s->state != SANDBOX_HIBERNATED;
    s->has_leftovers = true;
    bool alive = supervision_attach(s, NULL);
    if (s->state != SANDBOX_RUNNING)
        s->state = alive ? SANDBOX_PAUSED : SANDBOX_HIBERNATED;
    s->is_parked = s->is_parked && s->state == SANDBOX_PAUSED;
    registry_add(s);
    if (alive)
        supervision_take_over(s);
    else if (had_processes)
        operation_start(s, &clear, (operation_input){0}, NULL, NULL);
}

static int compare_ages(const void *a, const void *b)
{
    int64_t first = (*(sandbox *const *)a)->created_us;
    int64_t second = (*(sandbox *const *)b)->created_us;
    return (first > second) - (first < second);
}

static bool load_sandboxes(registry *r, error *err)
{
    AUTO_JSON json_t *records = store_load(r->store, SANDBOX_RECORD_KIND, err);
    if (!records)
        return false;
    AUTO_FREE sandbox **loaded = xalloc((json_object_size(records) + 1) * sizeof(sandbox *));
    size_t count = 0;
    const char *id;
    json_t *record;
    json_object_foreach (records, id, record) {
        loaded[count] = record_to_sandbox(r, id, record, err);
        if (!loaded[count++])
            return false;
    }
    qsort(loaded, count, sizeof(sandbox *), compare_ages);
    for (size_t i = 0; i < count; i++) {
        adopt(loaded[i]);
        sandbox_unref(loaded[i]);
    }
    return true;
}

static void remove_strays(registry *r, const json_t *folder_names)
{
    for (size_t i = 0; i < json_array_size(folder_names); i++) {
        const char *id = json_string_value(json_array_get(folder_names, i));
        if (registry_find(r, id, NULL))
            continue;
        sandbox *stray = sandbox_new(registry_owner_of(r, NULL, NULL), id);
        stray->has_leftovers = true;
        supervision_attach(stray, NULL);
        if (r->node)
            stay_discard(stray);
        else
            lifecycle_kill(stray, NULL, NULL);
        sandbox_unref(stray);
    }
}

static bool open_store(registry *r, bool folders_exist, error *err)
{
    AUTO_FREE char *path = xasprintf("%s/" STORE_FILE, r->config->state_dir);
    if (!r->config->cluster)
        return (r->store = store_open(r->loop, path, err)) && load_node(r, folders_exist, err);
    node_open(r);
    return true;
}

static bool load(registry *r, error *err)
{
    const char *state_dir = r->config->state_dir;
    AUTO_JSON json_t *sandboxes = folder_list(state_dir, SANDBOXES_FOLDER, err);
    AUTO_JSON json_t *snapshots = sandboxes ? folder_list(state_dir, SNAPSHOTS_FOLDER, err) : NULL;
    AUTO_JSON json_t *volumes = snapshots ? folder_list(state_dir, VOLUMES_FOLDER, err) : NULL;
    size_t count =
        json_array_size(sandboxes) + json_array_size(snapshots) + json_array_size(volumes);
    if (!volumes || !open_store(r, count > 0, err) || !load_teams(r, err) ||
        !load_secrets(r, err) || !volume_load_all(r, volumes, err) || !load_sandboxes(r, err) ||
        !meter_load(r, err) || !snapshot_load_all(r, snapshots, err) ||
        (r->node && !node_finish_opening(r, err)))
        return false;
    remove_strays(r, sandboxes);
    return true;
}

registry *registry_open(uv_loop_t *loop, const registry_config *config, error *err)
{
    registry *r = xalloc(sizeof *r);
    r->loop = loop;
    r->config = config;
    r->templates = template_pool_new(config->isolation);
    r->counts.places = capacity_places(config);
    TAILQ_INIT(&r->sandboxes);
    TAILQ_INIT(&r->snapshots);
    TAILQ_INIT(&r->volumes);
    STAILQ_INIT(&r->waiting);
    if (load(r, err))
        return r;
    store_free(r->store);
    free(r->templates);
    free(r);
    return NULL;
}
