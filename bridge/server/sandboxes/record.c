#include "server/sandboxes/record.h"

#include "base/alloc.h"
#include "server/sandboxes/cluster/stay.h"

json_t *record_from_settings(const sandbox_settings *settings)
{
    json_t *record = json_pack(
        "{so si sb sb sb sI sO* sO* sO* sO*}", "limits", sandbox_limits_to_json(&settings->limits),
        "expiry", settings->expiry, "auto_resume", settings->auto_resume, "checkpoints",
        !settings->no_checkpoints, "is_fork", settings->is_fork, "retention_s",
        (json_int_t)settings->retention_s, "metadata", settings->metadata, "env", settings->env,
        "network", settings->network, "mounts", settings->mounts);
    if (settings->isolation != ISOLATION_NAMESPACES)
        json_object_set_new(record, "isolation",
                            json_string(isolation_kind_name(settings->isolation)));
    if (*settings->parent_id)
        json_object_set_new(record, "parent", json_string(settings->parent_id));
    return record;
}

bool record_to_settings(json_t *record, sandbox_settings *settings, error *err)
{
    json_t *limits = json_object_get(record, "limits");
    *settings = (sandbox_settings){
        .limits = sandbox_limits_from_json(limits),
        .expiry = (sandbox_expiry)json_get_integer(record, "expiry", SANDBOX_EXPIRY_PARK),
        .auto_resume = json_is_true(json_object_get(record, "auto_resume")),
        .no_checkpoints = json_is_false(json_object_get(record, "checkpoints")),
        .is_fork = json_is_true(json_object_get(record, "is_fork")),
        .retention_s = json_get_integer(record, "retention_s", 0),
        .metadata = json_incref(json_object_get(record, "metadata")),
        .env = json_incref(json_object_get(record, "env")),
        .network = json_incref(json_object_get(record, "network")),
        .mounts = json_incref(json_object_get(record, "mounts")),
    };
    snprintf(settings->parent_id, sizeof settings->parent_id, "%s",
             json_get_string(record, "parent") ?: "");
    const char *kind = json_get_string(record, "isolation");
    if (kind && !isolation_kind_parse(kind, &settings->isolation, err))
        return false;
    return (limits && settings->metadata && settings->env && settings->network &&
            settings->expiry <= SANDBOX_EXPIRY_SHUT_DOWN) ||
           error_set(err, ERR_INVALID, "its settings are incomplete");
}

void record_release_settings(sandbox_settings *settings)
{
    json_decref(TAKE(settings->metadata));
    json_decref(TAKE(settings->env));
    json_decref(TAKE(settings->network));
    json_decref(TAKE(settings->mounts));
}

json_t *record_from_sandbox(const sandbox *s)
{
    json_t *record = json_pack(
        "{ss ss ss ss si so si sb sI sI sI sI ss* ss* ss*}", "origin", s->origin, "template_dir",
        s->template_dir, "access_token", s->access_token, "traffic_token", s->traffic_token,
        "uid_slot", s->uid_slot, "settings", record_from_settings(&s->settings), "state", s->state,
        "parked", s->is_parked, "created_us", (json_int_t)s->created_us, "state_since_ms",
        (json_int_t)s->state_since_ms, "deadline_ms", (json_int_t)s->deadline_ms, "timeout_s",
        (json_int_t)s->timeout_s, "idempotency_key", s->idempotency_key, "order_digest",
        s->order_digest, "team", team_stored_name(s->owner->team));
    stay_write_record(s, record);
    return record;
}

static char *copy_of(const json_t *record, const char *key)
{
    const char *text = json_get_string(record, key);
    return text ? xstrdup(text) : NULL;
}

static bool read_token(const json_t *record, const char *key, char token[SANDBOX_TOKEN_SIZE])
{
    const char *text = json_get_string(record, key);
    return text && snprintf(token, SANDBOX_TOKEN_SIZE, "%s", text) == SANDBOX_TOKEN_SIZE - 1;
}

static bool read_fields(sandbox *s, json_t *record, error *err)
{
    int64_t state = SANDBOX_HIBERNATED;
    int64_t slot = 0;
    if (!json_field_integer(record, "state", SANDBOX_RUNNING, SANDBOX_HIBERNATED, &state, err) ||
        !json_field_integer(record, "uid_slot", 0, IDENTITY_SLOT_COUNT - 1, &slot, err) ||
        !record_to_settings(json_object_get(record, "settings"), &s->settings, err))
        return false;
    stay_read_record(s, record);
    s->state = (sandbox_state)state;
    s->is_parked = json_is_true(json_object_get(record, "parked"));
    s->uid_slot = (uint32_t)slot;
    s->origin = copy_of(record, "origin");
    s->template_dir = copy_of(record, "template_dir");
    s->idempotency_key = copy_of(record, "idempotency_key");
    s->order_digest = copy_of(record, "order_digest");
    s->created_us = json_get_integer(record, "created_us", 0);
    s->state_since_ms = json_get_integer(record, "state_since_ms", 0);
    s->deadline_ms = json_get_integer(record, "deadline_ms", 0);
    s->timeout_s = json_get_integer(record, "timeout_s", 0);
    return (s->origin && s->template_dir && (!s->idempotency_key || s->order_digest) &&
            read_token(record, "access_token", s->access_token) &&
            read_token(record, "traffic_token", s->traffic_token)) ||
           error_set(err, ERR_INVALID, "a field is missing");
}

sandbox *record_to_sandbox(registry *r, const char *id, json_t *record, error *err)
{
    scope *owner = registry_owner_of(r, record, err);
    sandbox *s = owner ? sandbox_new(owner, id) : NULL;
    if (s && read_fields(s, record, err))
        return s;
    error_prefix(err, "the stored sandbox %s is damaged", id);
    sandbox_unref(s);
    return NULL;
}
