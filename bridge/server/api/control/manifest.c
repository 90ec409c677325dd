#include "server/api/control/manifest.h"

#include "base/alloc.h"
#include "base/id.h"
#include "server/api/control/mounts.h"
#include "server/api/control/options.h"
#include "server/api/control/view.h"
#include "server/sandboxes/egress.h"

/* Header rules travel only sealed. In the clear, a file could name the secrets of its importer. */
#define SEALED_NETWORK "sealedNetwork"

enum { MAX_ORIGIN_LEN = 200, VERSION_LEN = 16 };

static json_t *as_create_body(const sandbox_settings *s)
{
    const json_t *network = s->network;
    json_t *body = json_pack(
        "{si si si sO sO sb s{sb} sO* s{sO* sO* sO*}}", "cpuCount", s->limits.cpu_count, "memoryMB",
        s->limits.memory_mb, "diskSizeMB", s->limits.disk_mb, "metadata", s->metadata, "envVars",
        s->env, "autoCheckpoint", !s->no_checkpoints, "autoResume", "enabled", s->auto_resume,
        "allow_internet_access", json_object_get(network, "internet"), "network", "allowOut",
        json_object_get(network, "allow"), "denyOut", json_object_get(network, "deny"),
        "allowPublicTraffic", json_object_get(network, "public"));
    json_object_set(body, SEALED_NETWORK, json_object_get(network, "sealed"));
    if (s->expiry != SANDBOX_EXPIRY_PARK)
        json_object_set_new(body, "autoPause", json_boolean(s->expiry != SANDBOX_EXPIRY_KILL));
    if (s->expiry == SANDBOX_EXPIRY_SHUT_DOWN)
        json_object_set_new(body, "autoPauseMemory", json_false());
    if (json_array_size(s->mounts) > 0)
        json_object_update_new(body, json_pack("{so so}", "mounts", mounts_view(s->mounts),
                                               "volumeMounts", mounts_view_volumes(s->mounts)));
    if (s->isolation != ISOLATION_NAMESPACES)
        json_object_set_new(body, "isolation", json_string(isolation_kind_name(s->isolation)));
    if (s->retention_s > 0)
        json_object_set_new(body, "pausedRetentionSeconds", json_integer(s->retention_s));
    return body;
}

static void add_loss(json_t *rows, const char *context_id, const char *name, json_t *reason)
{
    json_array_append_new(
        rows, json_pack("{ss? ss? so}", "contextID", context_id, "name", name, "reason", reason));
}

json_t *manifest_new(const sandbox_settings *settings, const template *t, const json_t *not_kept)
{
    json_t *losses = view_not_kept(not_kept);
    const char *cost = settings->isolation == ISOLATION_GVISOR
                           ? ", and an import without that mount ends all processes"
                           : "";
    for (size_t i = 0; i < json_array_size(settings->mounts); i++)
        add_loss(losses, NULL, NULL,
                 json_sprintf("the files mounted at %s were not copied%s",
                              json_get_string(json_array_get(settings->mounts, i), "path"), cost));
    return json_pack("{s{ss ss ss*} so so}", "template", "name", template_name(t), "version",
                     template_version(t), "inputs", json_get_string(template_manifest(t), "inputs"),
                     "settings", as_create_body(settings), "notKept", losses);
}

void manifest_add_sandbox(json_t *manifest, const sandbox *s, bool with_identity)
{
    json_object_set_new(json_object_get(manifest, "settings"), "timeout",
                        json_integer(sandbox_timeout_s(s)));
    if (with_identity)
        json_object_set_new(manifest, "identity",
                            json_pack("{ss ss ss ss sb sb ss}", "id", sandbox_id(s), "accessToken",
                                      sandbox_access_token(s), "trafficToken",
                                      sandbox_traffic_token(s), "origin", sandbox_origin(s),
                                      "running", sandbox_get_state(s) == SANDBOX_RUNNING, "isFork",
                                      sandbox_get_settings(s)->is_fork, "forkedFrom",
                                      sandbox_get_settings(s)->parent_id));
}

void manifest_add_snapshot(json_t *manifest, const snapshot *snap)
{
    const char *slash = strchr(snapshot_id(snap), '/');
    json_object_set_new(manifest, "snapshot",
                        json_pack("{ss ss sb}", "id", slash ? slash + 1 : snapshot_id(snap),
                                  "sandboxID", snapshot_sandbox_id(snap), "named",
                                  snapshot_is_named(snap)));
}

json_t *manifest_new_for_volume(const volume *v, bool with_identity)
{
    return json_pack("{s{ss si ss* ss*}}", "volume", "name", volume_name(v), "sizeMB",
                     volume_size_mb(v), "id", with_identity ? volume_id(v) : NULL, "token",
                     with_identity ? volume_token(v) : NULL);
}

static bool is_same(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

/* The files are a difference from one version, and the variables were pickled by its packages. */
static char *find_template(const scope *sc, const json_t *wanted, error *err)
{
    const char *name = json_get_string(wanted, "name");
    const char *version = json_get_string(wanted, "version");
    if (!name || !template_is_name(name) || !id_is_hex(version, VERSION_LEN)) {
        error_format(err, ERR_INVALID, "the archive's manifest names no template version");
        return NULL;
    }
    const isolation *iso = scope_config(sc)->isolation;
    AUTO_TEMPLATE template *current = scope_open_template(sc, name, NULL);
    if (current && is_same(template_version(current), version))
        return xstrdup(template_dir(current));
    if (current) {
        const char *dir = template_dir(current);
        AUTO_FREE char *sibling =
            xasprintf("%.*s/%s", (int)(strrchr(dir, '/') - dir), dir, version);
        AUTO_TEMPLATE template *exact = isolation_open_template(iso, sibling, NULL);
        if (exact)
            return TAKE(sibling);
        if (is_same(json_get_string(template_manifest(current), "inputs"),
                    json_get_string(wanted, "inputs")))
            return xstrdup(dir);
    }
    error_format(err, ERR_CONFLICT,
                 "the archive needs version %s of the template %s, and this bridge has %s. Its "
                 "operator can add one that was exported --with-template, by `cellbridge import "
                 "--trust-template`. Or name a template to use in its place (--template, or "
                 "?templateID=)",
                 version, name, current ? "a different one" : "no such template");
    return NULL;
}

static bool read_template(const scope *sc, const json_t *manifest, const char *chosen,
                          import_order *order, error *err)
{
    order->template_dir = chosen ? scope_find_template(sc, chosen, err)
                                 : find_template(sc, json_object_get(manifest, "template"), err);
    return order->template_dir != NULL;
}

static bool read_identity(const json_t *kept, import_order *order, error *err)
{
    if (!kept)
        return error_set(err, ERR_INVALID, "the archive was exported without its id and tokens");
    import_identity *identity = &order->identity;
    *identity = (import_identity){
        .id = json_get_string(kept, "id"),
        .access_token = json_get_string(kept, "accessToken"),
        .traffic_token = json_get_string(kept, "trafficToken"),
        .origin = json_get_string(kept, "origin"),
        .was_running = json_is_true(json_object_get(kept, "running")),
    };
    order->settings.is_fork = json_is_true(json_object_get(kept, "isFork"));
    const char *parent_id = json_get_string(kept, "forkedFrom");
    if (id_is_hex(parent_id, SANDBOX_ID_SIZE - 1))
        memcpy(order->settings.parent_id, parent_id, SANDBOX_ID_SIZE);
    return (id_is_hex(identity->id, SANDBOX_ID_SIZE - 1) &&
            id_is_hex(identity->access_token, SANDBOX_TOKEN_SIZE - 1) &&
            id_is_hex(identity->traffic_token, SANDBOX_TOKEN_SIZE - 1) && identity->origin &&
            strlen(identity->origin) <= MAX_ORIGIN_LEN) ||
           error_set(err, ERR_INVALID, "the archive's manifest has a malformed identity");
}

static bool read_snapshot(const json_t *snap, import_order *order, error *err)
{
    order->snapshot.id = json_get_string(snap, "id");
    order->snapshot.sandbox_id = json_get_string(snap, "sandboxID");
    order->snapshot.is_named = json_is_true(json_object_get(snap, "named"));
    return (order->snapshot.id && strchr(order->snapshot.id, ':') &&
            id_is_hex(order->snapshot.sandbox_id, SANDBOX_ID_SIZE - 1)) ||
           error_set(err, ERR_INVALID, "the archive's manifest has a malformed snapshot");
}

static bool read_settings(json_t *body, const import_choices *choices, import_order *order,
                          error *err)
{
    if (!json_is_object(body))
        return error_set(err, ERR_INVALID, "the archive's manifest has no settings");
    /* Nobody expects a file to hand its sandbox a folder or a volume of this host. */
    if (!choices->keeps_identity) {
        json_object_del(body, "mounts");
        json_object_del(body, "volumeMounts");
    }
    if (choices->disk_mb)
        json_object_set_new(body, "diskSizeMB", json_integer(choices->disk_mb));
    AUTO_JSON json_t *sealed = json_string(json_get_string(body, SEALED_NETWORK));
    json_object_del(body, SEALED_NETWORK);
    sandbox_order create = {0};
    bool is_read = options_order(body, &create, err);
    order->settings = create.settings;
    order->settings.is_fork = true;
    order->timeout_s = create.timeout_s;
    if (!is_read)
        return error_wrap(err, "the archive's settings");
    json_object_set(order->settings.network, "sealed", sealed);
    /* With room for checkpoints, and for the layers that a fork's limit does not count. */
    const sandbox_limits *limits = &order->settings.limits;
    uint64_t max_mb = choices->keeps_identity
                          ? INT32_MAX
                          : 2 * (uint64_t)limits->disk_mb + 2 * (uint64_t)limits->memory_mb;
    order->max_file_bytes = max_mb * MIB;
    return (order->settings.metadata && order->settings.env && limits->disk_mb) ||
           error_set(err, ERR_INVALID, "the archive's settings are incomplete");
}

bool manifest_read(const scope *sc, json_t *manifest, const import_choices *choices,
                   import_order *order, error *err)
{
    const json_t *snap = json_object_get(manifest, "snapshot");
    order->trusts_memory = choices->keeps_identity || team_is_operator(scope_team(sc));
    return read_settings(json_object_get(manifest, "settings"), choices, order, err) &&
           (snap ? read_snapshot(snap, order, err)
                 : !choices->keeps_identity ||
                       read_identity(json_object_get(manifest, "identity"), order, err)) &&
           read_template(sc, manifest, choices->template_name, order, err);
}

bool manifest_read_volume(const json_t *manifest, const import_choices *choices,
                          volume_order *order, error *err)
{
    const json_t *kept = json_object_get(manifest, "volume");
    int64_t size_mb = 0;
    if (!json_field_integer(kept, "sizeMB", 1, INT32_MAX, &size_mb, err))
        return error_wrap(err, "the archive's volume");
    order->name = json_get_string(kept, "name") ?: "";
    order->size_mb = (uint32_t)(choices->disk_mb ?: size_mb);
    if (!choices->keeps_identity)
        return true;
    order->id = json_get_string(kept, "id");
    order->token = json_get_string(kept, "token");
    return (id_is_hex(order->id, SANDBOX_ID_SIZE - 1) &&
            id_is_hex(order->token, SANDBOX_TOKEN_SIZE - 1)) ||
           error_set(err, ERR_INVALID, "the archive has no proper id and token for its volume");
}

void manifest_release_order(import_order *order)
{
    free((char *)order->template_dir);
    json_decref(order->settings.network);
    json_decref(order->settings.mounts);
}

static void add_changed_limit(json_t *rows, const json_t *manifest, const char *name, uint32_t got)
{
    long long asked = json_get_integer(json_object_get(manifest, "settings"), name, got);
    if (asked != got)
        add_loss(rows, NULL, NULL, json_sprintf("%s was %lld, and is %u here", name, asked, got));
}

json_t *manifest_not_kept(const json_t *manifest, const sandbox *s)
{
    json_t *rows = json_array();
    size_t index;
    json_t *loss;
    json_array_foreach (json_object_get(manifest, "notKept"), index, loss)
        add_loss(rows, json_get_string(loss, "contextID"), json_get_string(loss, "name"),
                 json_string(json_get_string(loss, "reason") ?: ""));
    if (sandbox_lost_memory(s))
        add_loss(rows, NULL, NULL, json_from_text(span_of(sandbox_lost_memory(s))));
    AUTO_JSON json_t *passage = egress_unseal(sandbox_owner(s), sandbox_get_settings(s)->network);
    if (!passage)
        add_loss(rows, NULL, NULL,
                 json_string("its header rules and egress proxy were encrypted for another bridge "
                             "or team, so it has no network until that is set again"));
    add_changed_limit(rows, manifest, "cpuCount", sandbox_get_settings(s)->limits.cpu_count);
    add_changed_limit(rows, manifest, "memoryMB", sandbox_get_settings(s)->limits.memory_mb);
    return rows;
}
