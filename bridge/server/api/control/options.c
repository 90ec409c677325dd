#include "server/api/control/options.h"

#include "protocol/network_policy.h"
#include "server/api/api.h"
#include "server/api/control/mounts.h"

enum {
    DEFAULT_TIMEOUT_S = 300,
    MAX_VARIABLE_LEN = 128 * 1024, /* the most that exec takes */
};

bool options_timeout(const json_t *body, int64_t *timeout_s, error *err)
{
    *timeout_s = DEFAULT_TIMEOUT_S;
    return json_field_integer(body, "timeout", 0, SANDBOX_MAX_TIMEOUT_S, timeout_s, err);
}

bool options_retention(const json_t *body, int64_t *retention_s, error *err)
{
    *retention_s = 0;
    return json_field_integer(body, "pausedRetentionSeconds", 1, SANDBOX_MAX_TIMEOUT_S, retention_s,
                              err);
}

/* Copies a boolean that is there, and leaves one that is not unsaid. */
static bool copy_flag(const json_t *from, const char *name, json_t *to, const char *as, error *err)
{
    bool value = false;
    if (!json_field_bool(from, name, &value, err))
        return false;
    if (json_is_boolean(json_object_get(from, name)))
        json_object_set_new(to, as, json_boolean(value));
    return true;
}

static json_t *read_policy(const json_t *body, const json_t *lists, error *err)
{
    json_t *allow = NULL;
    json_t *deny = NULL;
    if (!json_field_string_list(lists, "allowOut", &allow, err) ||
        !json_field_string_list(lists, "denyOut", &deny, err))
        return NULL;
    AUTO_JSON json_t *policy = json_pack("{sO* sO*}", "allow", allow, "deny", deny);
    return copy_flag(body, "allow_internet_access", policy, "internet", err) &&
                   network_policy_check(policy, err)
               ? TAKE(policy)
               : NULL;
}

json_t *options_network_update(const json_t *body, error *err)
{
    static const char *const known[] = {"allowOut", "denyOut",     "allow_internet_access",
                                        "rules",    "egressProxy", NULL};
    return api_check_fields(body, known, err) ? read_policy(body, body, err) : NULL;
}

json_t *options_team_network(const json_t *given, error *err)
{
    static const char *const known[] = {"allowOut", "denyOut", "allow_internet_access",
                                        "inspectTLS", NULL};
    if (!json_is_object(given)) {
        error_format(err, ERR_INVALID, "it must be an object");
        return NULL;
    }
    AUTO_JSON json_t *policy =
        api_check_fields(given, known, err) ? read_policy(given, given, err) : NULL;
    if (!policy || !copy_flag(given, "inspectTLS", policy, "inspects", err))
        return NULL;
    /* By itself the list would hold the team to nothing, which cannot be what was meant. */
    if (json_object_get(policy, "allow") && !json_object_get(policy, "internet") &&
        json_array_size(json_object_get(policy, "deny")) == 0)
        json_object_set_new(policy, "internet", json_false());
    return TAKE(policy);
}

static bool optional_object(const json_t *body, const char *name, const char *const *known,
                            const json_t **out, error *err)
{
    *out = json_object_get(body, name);
    if (*out && !json_is_null(*out) && !json_is_object(*out))
        return error_set(err, ERR_INVALID, "%s must be an object", name);
    return api_check_fields(*out, known, err) || error_wrap(err, "%s", name);
}

static bool read_network(const json_t *body, sandbox_settings *settings, error *err)
{
    static const char *const known[] = {
        "allowOut",    "denyOut", "allowPublicTraffic", "exposeLocalhostPorts", "rules",
        "egressProxy", NULL};
    const json_t *network;
    bool exposes_localhost = true;
    if (!optional_object(body, "network", known, &network, err) ||
        !json_field_bool(network, "exposeLocalhostPorts", &exposes_localhost, err))
        return false;
    if (!exposes_localhost)
        return error_set(err, ERR_UNSUPPORTED, "exposeLocalhostPorts: false is not supported");
    AUTO_JSON json_t *policy = read_policy(body, network, err);
    if (!policy || !copy_flag(network, "allowPublicTraffic", policy, "public", err))
        return false;
    settings->network = TAKE(policy);
    return true;
}

static bool read_expiry(const json_t *body, sandbox_settings *settings, error *err)
{
    const json_t *auto_resume;
    bool pauses = true;
    bool keeps_memory = true;
    if (!json_field_bool(body, "autoPause", &pauses, err) ||
        !json_field_bool(body, "autoPauseMemory", &keeps_memory, err) ||
        !optional_object(body, "autoResume", (const char *[]){"enabled", NULL}, &auto_resume,
                         err) ||
        !json_field_bool(auto_resume, "enabled", &settings->auto_resume, err))
        return false;
    if (!keeps_memory && (!pauses || settings->auto_resume))
        return error_set(
            err, ERR_INVALID,
            "autoPauseMemory: false goes with neither autoPause: false nor autoResume");
    if (!keeps_memory)
        settings->expiry = SANDBOX_EXPIRY_SHUT_DOWN;
    else if (json_is_boolean(json_object_get(body, "autoPause")))
        settings->expiry = pauses ? SANDBOX_EXPIRY_PAUSE : SANDBOX_EXPIRY_KILL;
    return options_retention(body, &settings->retention_s, err);
}

static bool read_limit(const json_t *body, const char *name, int64_t min, uint32_t *limit,
                       error *err)
{
    int64_t value = 0;
    bool ok = json_field_integer(body, name, min, INT32_MAX, &value, err);
    *limit = (uint32_t)value;
    return ok;
}

static bool read_env(const json_t *body, json_t **env, error *err)
{
    if (!json_field_env(body, "envVars", env, err))
        return false;
    const char *name;
    json_t *value;
    json_object_foreach (*env, name, value) {
        if (strlen(name) + json_string_length(value) + sizeof "=" > MAX_VARIABLE_LEN)
            return error_set(err, ERR_INVALID, "envVars: %.100s is over the limit of %d bytes",
                             name, MAX_VARIABLE_LEN);
    }
    return true;
}

static bool read_isolation(const json_t *body, sandbox_settings *settings, error *err)
{
    const char *name = NULL;
    if (!json_field_string(body, "isolation", &name, err))
        return false;
    settings->names_isolation = name != NULL;
    return !name || isolation_kind_parse(name, &settings->isolation, err);
}

bool options_order(const json_t *body, sandbox_order *order, error *err)
{
    /* "secure" is met either way, since every sandbox needs its tokens. */
    static const char *const known[] = {
        "templateID", "timeout",      "metadata",        "envVars",    "allow_internet_access",
        "network",    "secure",       "autoPause",       "autoResume", "pausedRetentionSeconds",
        "cpuCount",   "memoryMB",     "autoPauseMemory", "diskSizeMB", "autoCheckpoint",
        "mounts",     "volumeMounts", "isolation",       NULL,
    };
    sandbox_settings *settings = &order->settings;
    bool checkpoints = true;
    bool ok =
        api_check_fields(body, known, err) &&
        json_field_string(body, "templateID", &order->origin, err) &&
        options_timeout(body, &order->timeout_s, err) &&
        json_field_string_map(body, "metadata", &settings->metadata, err) &&
        read_env(body, &settings->env, err) && read_expiry(body, settings, err) &&
        read_isolation(body, settings, err) &&
        json_field_bool(body, "autoCheckpoint", &checkpoints, err) &&
        read_limit(body, "cpuCount", 1, &settings->limits.cpu_count, err) &&
        read_limit(body, "memoryMB", OPTIONS_MIN_MEMORY_MB, &settings->limits.memory_mb, err) &&
        read_limit(body, "diskSizeMB", 1, &settings->limits.disk_mb, err) &&
        mounts_read(json_object_get(body, "mounts"), &settings->mounts, err) &&
        mounts_read_volumes(json_object_get(body, "volumeMounts"), &settings->mounts, err) &&
        read_network(body, settings, err);
    settings->no_checkpoints = !checkpoints;
    return ok;
}
