#include "server/sandboxes/egress.h"

#include "base/alloc.h"
#include "protocol/authority.h"
#include "protocol/init.h"
#include "server/sandboxes/cluster/stay.h"
#include "server/sandboxes/private.h"
#include "server/sandboxes/secret.h"
#include "server/sandboxes/vault.h"

#define AUTHORITY_KIND "authority"
#define AUTHORITY_ID "self"
#define PASSAGE_PURPOSE "network"

/* A shorter value would turn up in answers by chance, and masking it would spoil them. */
enum { MIN_MASKED_LEN = 8 };
enum { FORMAT_VERSION = 1, MAX_FILLED_LEN = MIB };

static const char *authority_of(registry *r, error *err)
{
    if (!r->authority) {
        AUTO_FREE char *pem = authority_new(err);
        AUTO_JSON json_t *content = json_pack("{ss*}", "pem", pem);
        json_t *sealed =
            pem ? vault_seal(r->vault, AUTHORITY_KIND, TEAM_OPERATOR, content, err) : NULL;
        if (!sealed)
            return NULL;
        AUTO_JSON json_t *record =
            json_pack("{si so}", "version", FORMAT_VERSION, "sealed", sealed);
        store_write(r->store, AUTHORITY_KIND, AUTHORITY_ID, record, STORE_SYNCED, NULL, NULL);
        r->authority = TAKE(content);
    }
    return json_get_string(r->authority, "pem");
}

/* One that another key sealed is replaced when it is next needed. */
static void take_authority(void *data, const char *id, json_t *record)
{
    (void)id;
    registry *r = data;
    json_decref(r->authority);
    r->authority =
        vault_unseal(r->vault, AUTHORITY_KIND, TEAM_OPERATOR, json_get_string(record, "sealed"));
}

/* The nodes of a cluster settle on one before any sandbox trusts it. */
bool egress_load(registry *r, error *err)
{
    AUTO_JSON json_t *records = store_load_versioned(r->store, AUTHORITY_KIND, FORMAT_VERSION, err);
    take_authority(r, AUTHORITY_ID, json_object_get(records, AUTHORITY_ID));
    store_watch(r->store, AUTHORITY_KIND, take_authority, r);
    return records && (!r->node || authority_of(r, err));
}

typedef struct {
    const scope *owner;
    json_t *values; /* those revealed so far, by reference */
    size_t len;     /* of all that has been filled in */
} filling;

static void release_filling(filling *f)
{
    json_decref(f->values);
}

static json_t *value_of(filling *f, span reference, error *err)
{
    json_t *value = json_object_getn(f->values, reference.data, reference.len);
    if (!value && (value = secret_reveal(f->owner, reference, err)))
        json_object_setn_new_nocheck(f->values, reference.data, reference.len, value);
    if (!value || (f->len += json_string_length(value)) <= MAX_FILLED_LEN)
        return value;
    error_format(err, ERR_TOO_LARGE, "the rules hold over %d bytes of secrets", MAX_FILLED_LEN);
    return NULL;
}

static bool fill_header(filling *f, const char *name, json_t *given, json_t *rule, error *err)
{
    AUTO_BUFFER buffer filled = {0};
    const char *rest = json_string_value(given);
    for (const char *start; (start = strstr(rest, SECRET_PLACEHOLDER_START));) {
        buffer_append(&filled, rest, (size_t)(start - rest));
        start += strlen(SECRET_PLACEHOLDER_START);
        span reference = {start, strcspn(start, "}")};
        if (!start[reference.len])
            return error_set(err, ERR_INVALID, "a placeholder in %s lacks its }", name);
        json_t *value = value_of(f, reference, err);
        if (!value)
            return false;
        buffer_add_text(&filled, json_string_value(value));
        if (json_string_length(value) >= MIN_MASKED_LEN)
            json_array_append(json_object_get(rule, "secrets"), value);
        if (span_starts_with(reference, SECRET_RANDOM_START))
            json_object_set(json_object_get(rule, "expected"), name, given);
        rest = start + reference.len + 1;
    }
    buffer_add_text(&filled, rest);
    return json_object_set_new(json_object_get(rule, "headers"), name,
                               json_string(buffer_string(&filled))) == 0;
}

/* A rule that cannot be filled in gets a fault, which is also left in err. */
static json_t *fill_rules(const scope *owner, json_t *given, error *err)
{
    AUTO(release_filling) filling f = {owner, json_object(), 0};
    json_t *rules = json_object();
    const char *pattern, *name;
    json_t *headers, *value;
    json_object_foreach (given, pattern, headers) {
        AUTO_JSON json_t *rule = json_pack("{s{} s{} s[]}", "headers", "expected", "secrets");
        bool is_whole = true;
        json_object_foreach (headers, name, value)
            is_whole = is_whole && fill_header(&f, name, value, rule, err);
        json_object_set_new(
            rules, pattern,
            is_whole ? TAKE(rule)
                     : json_pack("{so}", "fault", json_from_text(span_of(err->message))));
    }
    return rules;
}

bool egress_seal(const scope *owner, json_t *passage, json_t *network, error *err)
{
    if (json_object_size(passage) == 0)
        return true;
    error fault = {0};
    json_decref(fill_rules(owner, json_object_get(passage, "rules"), &fault));
    if (fault.code != ERR_NONE)
        return error_set(err, fault.code, "rules: %s", fault.message);
    return json_object_set_new(network, "sealed",
                               vault_seal(owner->registry->vault, PASSAGE_PURPOSE,
                                          team_name(owner->team), passage, err)) == 0;
}

json_t *egress_unseal(const scope *owner, const json_t *network)
{
    const char *sealed = json_get_string(network, "sealed");
    return sealed ? vault_unseal(owner->registry->vault, PASSAGE_PURPOSE, team_name(owner->team),
                                 sealed)
                  : json_object();
}

json_t *egress_lists(const sandbox *s, const json_t *network)
{
    const registry_config *config = s->registry->config;
    return json_pack("{sO* sO* sO* sO* sO* sO* sb}", "closed",
                     s->stay ? s->registry->node->closed : NULL, "internet",
                     json_object_get(network, "internet"), "allow",
                     json_object_get(network, "allow"), "deny", json_object_get(network, "deny"),
                     "team", team_get_rules(s->owner->team)->network, "opened",
                     config->opened_ranges, "offline", config->no_network);
}

bool egress_is_inspected(const sandbox *s)
{
    return json_is_true(json_object_get(team_get_rules(s->owner->team)->network, "inspects"));
}

json_t *egress_policy(const sandbox *s, const json_t *network, error *err)
{
    AUTO_JSON json_t *policy = egress_lists(s, network);
    AUTO_JSON json_t *passage = egress_unseal(s->owner, network);
    if (!passage)
        json_object_set_new(policy, "offline", json_true());
    json_object_set(policy, "upstream", s->registry->config->upstream_proxy);
    json_object_set(policy, "proxy", json_object_get(passage, "proxy"));
    json_t *rules = json_object_get(passage, "rules");
    if (!rules && !egress_is_inspected(s))
        return TAKE(policy);
    const char *authority = authority_of(s->registry, err);
    if (!authority)
        return NULL;
    json_object_set_new(policy, "authority", json_string(authority));
    json_object_set_new(policy, "rules", fill_rules(s->owner, rules, &(error){0}));
    return TAKE(policy);
}

json_t *egress_trust(const sandbox *s)
{
    /* For the clients that have a list of authorities of their own. */
    static const char *const variables[][2] = {{"SSL_CERT_FILE", INIT_TRUSTED_BUNDLE},
                                               {"REQUESTS_CA_BUNDLE", INIT_TRUSTED_BUNDLE},
                                               {"NODE_EXTRA_CA_CERTS", INIT_TRUSTED_AUTHORITY}};
    AUTO_JSON json_t *passage = egress_unseal(s->owner, s->settings.network);
    const char *authority = json_object_get(passage, "rules") || egress_is_inspected(s)
                                ? authority_of(s->registry, NULL)
                                : NULL;
    if (!authority)
        return NULL;
    const json_t *of_template = s->version ? template_env(sandbox_template(s)) : NULL;
    json_t *env = json_object();
    for (size_t i = 0; i < ARRAY_LEN(variables); i++) {
        const char *name = variables[i][0];
        if (!json_object_get(of_template, name) && !json_object_get(s->settings.env, name))
            json_object_set_new(env, name, json_string(variables[i][1]));
    }
    span certificate = authority_certificate(authority);
    return json_pack("{ss% so}", "certificate", certificate.data, certificate.len, "env", env);
}
