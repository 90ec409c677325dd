#include "server/sandboxes/creation.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/id.h"
#include "base/log.h"
#include "base/worker.h"
#include "protocol/mount_list.h"
#include "server/sandboxes/capacity.h"
#include "server/sandboxes/cluster/stay.h"
#include "server/sandboxes/cluster/stored_snapshot.h"
#include "server/sandboxes/folder.h"
#include "server/sandboxes/kind_rules.h"
#include "server/sandboxes/lifecycle.h"
#include "server/sandboxes/quota.h"
#include "server/sandboxes/record.h"
#include "server/sandboxes/shortage.h"
#include "server/sandboxes/snapshot_private.h"
#include "server/sandboxes/supervision.h"

#include <sodium.h>

typedef struct {
    sandbox *sandbox;
    snapshot *source; /* or NULL */
    int64_t began_ns;
    sandbox_created done;
    void *data;
} creation;

static json_t *shared_or_empty(json_t *object)
{
    return object ? json_incref(object) : json_object();
}

/* Programs keep their caches in the home folder, and must not fill the user's own with them. */
static json_t *environment_of(const sandbox_settings *settings)
{
    if (!mount_list_covers(settings->mounts, GUEST_HOME))
        return shared_or_empty(settings->env);
    json_t *env =
        json_pack("{ss ss}", "XDG_CACHE_HOME", "/tmp/.cache", "NPM_CONFIG_CACHE", "/tmp/.npm");
    json_object_update(env, settings->env);
    return env;
}

sandbox *creation_reserve(scope *owner, pooled_template *version, const char *origin,
                          const sandbox_settings *settings, error *err)
{
    char id[SANDBOX_ID_SIZE];
    sandbox *s = sandbox_new(owner, registry_new_id(owner->registry, id));
    s->version = version;
    s->origin = xstrdup(origin);
    s->template_dir = xstrdup(template_dir(sandbox_template(s)));
    id_random_hex(s->access_token, sizeof s->access_token);
    id_random_hex(s->traffic_token, sizeof s->traffic_token);
    s->settings = *settings;
    s->settings.metadata = shared_or_empty(settings->metadata);
    s->settings.env = environment_of(settings);
    s->settings.network = shared_or_empty(settings->network);
    json_incref(s->settings.mounts);
    capacity_complete_limits(owner, sandbox_template(s), &s->settings.limits);
    if (kind_rules_choose(owner, &s->settings, err) && quota_check_new(s, err) &&
        shortage_admit(s, err) && capacity_take_slot(s, err))
        return s;
    sandbox_unref(s);
    return NULL;
}

static bool make_folder_on_worker(void *data, error *err)
{
    const operation *op = data;
    const creation *c = op->input.job;
    const sandbox *s = op->sandbox;
    if (!c->source)
        return folder_make(s->dir, err);
    isolation_place place = sandbox_place(s);
    return stored_snapshot_fetch(c->source, sandbox_template(s), err) &&
           folder_copy(sandbox_isolation(s), (isolation_place){c->source->dir, SNAPSHOT_UID_SLOT},
                       &place, 1, sandbox_template(s), false, err);
}

static void make_folder(operation *op)
{
    operation_work(op, make_folder_on_worker);
}

static void launch_and_save(operation *op)
{
    supervision_launch(op);
    operation_save(op, STORE_SYNCED);
}

static bool sync_folder(void *data, error *err)
{
    const operation *op = data;
    return folder_sync_copy(op->sandbox->dir, err);
}

static void launch_and_sync(operation *op)
{
    supervision_launch(op);
    operation_work(op, sync_folder);
}

static void save(operation *op)
{
    operation_save(op, STORE_SYNCED);
}

static void on_started(void *data, json_t *result, const error *err)
{
    (void)result;
    AUTO_FREE creation *c = data;
    sandbox *s = c->sandbox;
    if (err) {
        log_error("sandbox_not_created", "sandbox", s->id, "cause", err->message);
        lifecycle_kill(s, NULL, NULL);
    } else {
        s->registry->counts.created++;
        s->registry->counts.creation_us += (uint64_t)(clock_monotonic_ns() - c->began_ns) / 1000;
        sandbox_audit(s, "created", s->origin);
        log_info("sandbox_created", "sandbox", s->id, "template", s->origin);
    }
    snapshot_unref(c->source);
    c->done(c->data, err ? NULL : s, err);
}

static void start(const operation_plan *plan, creation details, int64_t timeout_s)
{
    creation *c = xalloc(sizeof *c);
    *c = details;
    c->began_ns = clock_monotonic_ns();
    sandbox *s = c->sandbox;
    s->created_us = registry_creation_time_us(s->registry);
    s->state_since_ms = s->created_us / 1000;
    sandbox_set_timeout(s, timeout_s);
    registry_add(s);
    operation_start(s, plan, (operation_input){.job = c}, on_started, c);
}

/* The launch overlaps the wait for the disk. A copy is whole on disk before a record names it. */
static const operation_plan start_empty = {
    .steps = {shortage_await_place, make_folder, launch_and_save}};
static const operation_plan start_from_snapshot = {
    .steps = {shortage_await_place, make_folder, launch_and_sync, save}};
static const operation_plan start_copied = {.steps = {shortage_await_place, launch_and_sync, save}};

void creation_start_copy(sandbox *s, int64_t timeout_s, sandbox_created done, void *data)
{
    start(&start_copied, (creation){.sandbox = s, .done = done, .data = data}, timeout_s);
}

/* What the order leaves open is as it was in the snapshot. */
static sandbox *reserve_from_snapshot(scope *owner, const snapshot *source,
                                      const sandbox_settings *asked, error *err)
{
    const sandbox_limits *had = &source->settings.limits;
    sandbox_settings settings = *asked;
    if (!asked->names_isolation)
        settings.isolation = source->settings.isolation;
    if (source->settings.isolation == ISOLATION_GVISOR && settings.isolation != ISOLATION_GVISOR) {
        error_format(err, ERR_INVALID, "snapshot %s was taken under gVisor, and needs it",
                     source->id);
        return NULL;
    }
    AUTO_JSON json_t *env = json_copy(source->settings.env);
    if (asked->env)
        json_object_update(env, asked->env);
    settings.env = env;
    settings.mounts = asked->mounts ?: source->settings.mounts;
    settings.limits = (sandbox_limits){
        .cpu_count = asked->limits.cpu_count ? asked->limits.cpu_count : had->cpu_count,
        .memory_mb = asked->limits.memory_mb ? asked->limits.memory_mb : had->memory_mb,
        .max_processes = had->max_processes,
        .disk_mb = asked->limits.disk_mb ? asked->limits.disk_mb : had->disk_mb,
    };
    pooled_template *version =
        template_pool_get_version(owner->registry->templates, source->template_dir, err);
    return version ? creation_reserve(owner, version, source->id, &settings, err) : NULL;
}

static sandbox *reserve_from_template(scope *owner, const sandbox_order *order, error *err)
{
    const char *name = order->origin ? order->origin : TEMPLATE_DEFAULT;
    AUTO_FREE char *dir = scope_find_template(owner, name, err);
    pooled_template *version =
        dir ? template_pool_get_version(owner->registry->templates, dir, err) : NULL;
    if (!version)
        return NULL;
    const template *t = pooled_template_get(version);
    sandbox_settings settings = order->settings;
    const char *of_recipe = json_get_string(template_manifest(t), "isolation");
    if (of_recipe && !settings.names_isolation &&
        !isolation_kind_parse(of_recipe, &settings.isolation, err)) {
        pooled_template_release(version);
        return NULL;
    }
    return creation_reserve(owner, version, template_name(t), &settings, err);
}

static char *digest_of(const sandbox_order *order)
{
    AUTO_JSON json_t *whole = json_pack("[s? I o]", order->origin, (json_int_t)order->timeout_s,
                                        record_from_settings(&order->settings));
    AUTO_FREE char *text = json_dumps(whole, JSON_SORT_KEYS);
    unsigned char hash[crypto_generichash_BYTES_MIN];
    crypto_generichash(hash, sizeof hash, (unsigned char *)text, strlen(text), NULL, 0);
    char hex[2 * sizeof hash + 1];
    return xstrdup(sodium_bin2hex(hex, sizeof hex, hash, sizeof hash));
}

static void on_first_finished(void *data, json_t *result, const error *err)
{
    (void)result;
    AUTO_FREE creation *c = data;
    error why;
    if (!err && c->sandbox->state != SANDBOX_KILLED) {
        c->done(c->data, c->sandbox, NULL);
        return;
    }
    error_format(&why, ERR_CONFLICT, "the first request with this idempotency key failed");
    c->done(c->data, NULL, &why);
}

/* Answers an order that has been placed before, and says whether it had been. */
static bool repeat(scope *owner, const sandbox_order *order, sandbox_created done, void *data)
{
    sandbox *s = scope_next_own(owner, NULL);
    while (s && !(s->idempotency_key && strcmp(s->idempotency_key, order->idempotency_key) == 0))
        s = scope_next_own(owner, s);
    if (!s)
        return false;
    AUTO_FREE char *digest = digest_of(order);
    if (strcmp(digest, s->order_digest) != 0) {
        error err;
        error_format(&err, ERR_CONFLICT, "this idempotency key was used for a different request");
        done(data, NULL, &err);
        return true;
    }
    creation *c = xalloc(sizeof *c);
    *c = (creation){.sandbox = s, .done = done, .data = data};
    lifecycle_wait(s, on_first_finished, c);
    return true;
}

void scope_create(scope *owner, const sandbox_order *order, sandbox_created done, void *data)
{
    if (order->idempotency_key && repeat(owner, order, done, data))
        return;
    error err = {0};
    snapshot *source = order->origin ? snapshot_find(owner, order->origin) : NULL;
    sandbox *s = NULL;
    if (capacity_check_limits(&scope_config(owner)->host, &order->settings.limits, &err))
        s = source ? reserve_from_snapshot(owner, source, &order->settings, &err)
                   : reserve_from_template(owner, order, &err);
    if (!s) {
        done(data, NULL, &err);
        return;
    }
    if (order->idempotency_key) {
        s->idempotency_key = xstrdup(order->idempotency_key);
        s->order_digest = digest_of(order);
    }
    if (source)
        stay_build_on(s, source->in_bucket);
    creation details = {.sandbox = s, .source = snapshot_ref(source), .done = done, .data = data};
    start(source ? &start_from_snapshot : &start_empty, details, order->timeout_s);
    sandbox_unref(s);
}
