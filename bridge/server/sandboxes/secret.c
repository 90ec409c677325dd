#include "server/sandboxes/secret.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/id.h"
#include "server/sandboxes/private.h"
#include "server/sandboxes/vault.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

#define ID_START "sec_"

enum { FORMAT_VERSION = 1, MAX_PER_TEAM = 1000, MAX_NAME_LEN = 128, MAX_VALUE_LEN = 16 * KIB };
enum { MAX_ENTRIES = 32, MAX_KEY_LEN = 128, MAX_ENTRY_LEN = 1024, MAX_METADATA_LEN = 8192 };
enum { RANDOM_DIGITS = 32, ID_RANDOM_DIGITS = 12 };

bool secret_load_all(registry *r, error *err)
{
    r->secrets = store_load_versioned(r->store, SECRET_RECORD_KIND, FORMAT_VERSION, err);
    const char *id;
    json_t *record;
    json_object_foreach (r->secrets, id, record) {
        if (!registry_owner_of(r, record, NULL) || !json_get_string(record, "name") ||
            !json_get_string(record, "reference") ||
            strcmp(json_get_string(record, "id") ?: "", id) != 0)
            return error_set(err, ERR_INVALID, "the stored secret %s is damaged", id);
    }
    return r->secrets != NULL;
}

scope *secret_owner(const scope *sc, const json_t *secret)
{
    return registry_owner_of(sc->registry, secret, NULL);
}

static bool is_own(const scope *sc, const json_t *secret)
{
    return strcmp(json_get_string(secret, "team") ?: TEAM_OPERATOR, team_name(sc->team)) == 0;
}

const json_t *secret_next(const scope *sc, const json_t *previous)
{
    json_t *all = sc->registry->secrets;
    void *at =
        previous
            ? json_object_iter_next(all, json_object_iter_at(all, json_get_string(previous, "id")))
            : json_object_iter(all);
    while (at && !team_is_operator(sc->team) && !is_own(sc, json_object_iter_value(at)))
        at = json_object_iter_next(all, at);
    return json_object_iter_value(at);
}

static const json_t *find_own(const scope *owner, const char *field, span wanted)
{
    const char *id;
    json_t *secret;
    json_object_foreach (owner->registry->secrets, id, secret) {
        const char *text = json_get_string(secret, field);
        if (strlen(text) == wanted.len && strncasecmp(text, wanted.data, wanted.len) == 0 &&
            is_own(owner, secret))
            return secret;
    }
    return NULL;
}

const json_t *secret_find(const scope *sc, const char *id_or_name, error *err)
{
    const json_t *secret = json_object_get(sc->registry->secrets, id_or_name);
    if (!secret || !scope_sees(sc, secret_owner(sc, secret)))
        secret = find_own(sc, "name", span_of(id_or_name));
    if (!secret)
        error_format(err, ERR_NOT_FOUND, "secret '%.128s' was not found", id_or_name);
    return secret;
}

json_t *secret_reveal(const scope *owner, span reference, error *err)
{
    const json_t *secret = find_own(owner, "reference", reference);
    if (!secret) {
        /* A random placeholder is a credential, so the message leaves it out. */
        if (span_starts_with(reference, SECRET_RANDOM_START))
            error_format(err, ERR_INVALID, "no secret has that randomized placeholder");
        else
            error_format(err, ERR_INVALID, "secret '%.*s' was not found",
                         SPAN_ARGS(span_head(reference, MAX_NAME_LEN)));
        return NULL;
    }
    AUTO_JSON json_t *content =
        vault_unseal(owner->registry->vault, json_get_string(secret, "id"), team_name(owner->team),
                     json_get_string(secret, "sealed"));
    if (!content)
        error_format(err, ERR_CONFLICT, "secret '%s' was stored with another key: update it",
                     json_get_string(secret, "name"));
    return json_incref(json_object_get(content, "value"));
}

typedef struct {
    registry *registry;
    json_t *before; /* either may be NULL */
    json_t *after;
    secret_done done;
    void *data;
} change;

static const char *id_of(const change *c)
{
    return json_get_string(c->after ?: c->before, "id");
}

void secret_hold(registry *r, const char *id, json_t *record)
{
    if (record)
        json_object_set(r->secrets, id, record);
    else
        json_object_del(r->secrets, id);
}

static void on_stored(void *data, const error *err)
{
    AUTO_FREE change *c = data;
    if (err && json_object_get(c->registry->secrets, id_of(c)) == c->after)
        secret_hold(c->registry, id_of(c), c->before);
    c->done(c->data, err ? NULL : c->after ?: c->before, err);
    json_decref(c->before);
    json_decref(c->after);
}

/* It takes effect at once, and is undone if it cannot be stored. */
static void replace(registry *r, const json_t *before, json_t *after, secret_done done, void *data)
{
    change *c = xalloc(sizeof *c);
    *c = (change){r, json_incref((json_t *)before), json_incref(after), done, data};
    secret_hold(r, id_of(c), after);
    store_write(r->store, SECRET_RECORD_KIND, id_of(c), after, STORE_SYNCED, on_stored, c);
}

static bool check_value(const char *value, error *err)
{
    const char *end = value;
    while (*end && !iscntrl((unsigned char)*end))
        end++;
    return (end > value && !*end && end - value <= MAX_VALUE_LEN) ||
           error_set(err, ERR_INVALID,
                     "a secret's value goes into a header, so it is 1 to %d bytes, with no line "
                     "break or other control character",
                     MAX_VALUE_LEN);
}

static bool check_metadata(json_t *metadata, error *err)
{
    bool fits = json_object_size(metadata) <= MAX_ENTRIES;
    size_t len = 0;
    const char *key;
    json_t *value;
    json_object_foreach (metadata, key, value) {
        fits = fits && strlen(key) <= MAX_KEY_LEN && json_string_length(value) <= MAX_ENTRY_LEN;
        len += strlen(key) + json_string_length(value);
    }
    return (fits && len <= MAX_METADATA_LEN) ||
           error_set(err, ERR_INVALID,
                     "a secret's metadata holds at most %d entries, with %d bytes a key, %d a "
                     "value and %d in all",
                     MAX_ENTRIES, MAX_KEY_LEN, MAX_ENTRY_LEN, MAX_METADATA_LEN);
}

/* Makes a record that is not yet shared into the secret's next version. */
static bool add_version(const scope *owner, json_t *record, const secret_order *order,
                        int64_t time_us, error *err)
{
    if (!check_value(order->value, err) || !check_metadata(order->metadata, err))
        return false;
    AUTO_JSON json_t *content = json_pack("{ss}", "value", order->value);
    json_t *sealed = vault_seal(owner->registry->vault, json_get_string(record, "id"),
                                team_name(owner->team), content, err);
    json_int_t version = json_get_integer(record, "current_version", 0) + 1;
    return sealed && json_object_update_new(record, json_pack("{so sI sI sO*}", "sealed", sealed,
                                                              "current_version", version,
                                                              "updated_us", (json_int_t)time_us,
                                                              "metadata", order->metadata)) == 0;
}

static bool check_new_name(const scope *owner, const char *name, error *err)
{
    size_t len = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_-");
    if (len == 0 || len > MAX_NAME_LEN || name[len] || span_starts_with(span_of(name), ID_START))
        return error_set(err, ERR_INVALID,
                         "a secret's name is 1 to %d letters, digits, _ or -, and does not begin "
                         "with " ID_START,
                         MAX_NAME_LEN);
    if (find_own(owner, "name", span_of(name)))
        return error_set(err, ERR_CONFLICT, "a secret named '%s' exists already", name);
    size_t count = 0;
    for (const json_t *each = NULL; (each = secret_next(owner, each));)
        count += is_own(owner, each);
    return count < MAX_PER_TEAM ||
           error_set(err, ERR_CONFLICT, "a team has at most %d secrets", MAX_PER_TEAM);
}

void secret_create(scope *owner, const secret_order *order, secret_done done, void *data)
{
    AUTO_FREE char *name = xstrdup(order->name);
    for (char *c = name; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    /* The store gives records in the order of their ids, which is so that of their creation. */
    int64_t now_us = registry_creation_time_us(owner->registry);
    char digits[RANDOM_DIGITS + 1];
    AUTO_FREE char *id = xasprintf(ID_START "%014" PRIx64 "%s", (uint64_t)now_us,
                                   id_random_hex(digits, ID_RANDOM_DIGITS + 1));
    AUTO_FREE char *random =
        xasprintf(SECRET_RANDOM_START "%s", id_random_hex(digits, sizeof digits));
    AUTO_JSON json_t *record = json_pack(
        "{si ss ss ss* ss s{} sI}", "version", FORMAT_VERSION, "id", id, "name", name, "team",
        team_stored_name(owner->team), "reference", order->is_randomized ? random : name,
        "metadata", "created_us", (json_int_t)now_us);
    error err;
    if (check_new_name(owner, name, &err) && add_version(owner, record, order, now_us, &err))
        replace(owner->registry, NULL, record, done, data);
    else
        done(data, NULL, &err);
}

bool secret_check_record(const scope *owner, const json_t *record, error *err)
{
    return (json_get_integer(record, "version", 0) == FORMAT_VERSION && is_own(owner, record) &&
            span_starts_with(span_of(json_get_string(record, "id") ?: ""), ID_START) &&
            json_get_string(record, "name") && json_get_string(record, "reference")) ||
           error_set(err, ERR_INVALID,
                     "a secret is damaged, another team's, or of a later version");
}

void secret_restore(scope *owner, json_t *record, secret_done done, void *data)
{
    if (json_object_get(owner->registry->secrets, json_get_string(record, "id")) ||
        find_own(owner, "name", span_of(json_get_string(record, "name"))))
        done(data, NULL, NULL);
    else
        replace(owner->registry, NULL, record, done, data);
}

void secret_update(const scope *sc, const json_t *secret, const secret_order *order,
                   secret_done done, void *data)
{
    AUTO_JSON json_t *record = json_copy((json_t *)secret);
    error err;
    if (add_version(secret_owner(sc, secret), record, order, clock_epoch_ns() / 1000, &err))
        replace(sc->registry, secret, record, done, data);
    else
        done(data, NULL, &err);
}

void secret_delete(const scope *sc, const json_t *secret, secret_done done, void *data)
{
    replace(sc->registry, secret, NULL, done, data);
}
