#include "server/teams/key.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/id.h"
#include "base/log.h"

#include <search.h>
#include <sodium.h>
#include <sys/param.h>

#define RECORD_KIND "key"
/* So that its holder is told why it no longer works. */
#define ENDED_KEPT_MS (INT64_C(30) * 24 * 3600 * 1000)

enum {
    FORMAT_VERSION = 1,
    SECRET_LEN = 48,
    TEXT_SIZE = sizeof KEY_PREFIX + KEY_ID_LEN + SECRET_LEN,
    HASH_SIZE = 2 * crypto_generichash_BYTES + 1,
    /* The timer does not follow a clock that is set. */
    LONGEST_WAIT_MS = 60 * 1000,
};

struct team_key {
    char id[KEY_ID_LEN + 1]; /* first, so that a key is its own search key */
    key_list *list;
    team *team;
    team_key *next; /* of its team */
    json_t *record;
    int64_t expires_ms;
    bool is_revoked;
    bool has_ended; /* and on_end has fired */
};

struct key_list {
    store *store;
    team_list *teams;
    void *by_id; /* a tsearch tree */
    team_key operator_key;
    uv_timer_t expiry_timer;
    void (*on_end)(void *data, const team_key *k);
    void *data;
};

static int compare_ids(const void *a, const void *b)
{
    return strncmp(a, b, KEY_ID_LEN);
}

static team_key *find_by_prefix(const key_list *list, const char *text)
{
    team_key *const *found = tfind(text, &list->by_id, compare_ids);
    return found ? *found : NULL;
}

team_key *key_find(const key_list *list, const char *id)
{
    return id_is_hex(id, KEY_ID_LEN) ? find_by_prefix(list, id) : NULL;
}

const team_key *key_named_by_token(const key_list *list, const char *token)
{
    return token && strlen(token) == KEY_TOKEN_SIZE - 1 ? find_by_prefix(list, token) : NULL;
}

/* A key is random throughout, so a slow hash would add nothing. */
static const char *hash_of(const char *text, char hex[HASH_SIZE])
{
    unsigned char hash[crypto_generichash_BYTES];
    crypto_generichash(hash, sizeof hash, (const unsigned char *)text, strlen(text), NULL, 0);
    return sodium_bin2hex(hex, HASH_SIZE, hash, sizeof hash);
}

const team_key *key_recognise(const key_list *list, const char *text)
{
    const team_key *k = text && strlen(text) == TEXT_SIZE - 1
                            ? find_by_prefix(list, text + strlen(KEY_PREFIX))
                            : NULL;
    char hex[HASH_SIZE];
    return k && sodium_memcmp(hash_of(text, hex), json_get_string(k->record, "hash"), HASH_SIZE) ==
                       0
               ? k
               : NULL;
}

const team_key *key_of_operator(const key_list *list)
{
    return &list->operator_key;
}

team_key *key_next(const team *t, const team_key *previous)
{
    return previous ? previous->next : team_get_activity(t)->first_key;
}

const char *key_id(const team_key *k)
{
    return k->id;
}

team *key_team(const team_key *k)
{
    return k->team;
}

const json_t *key_record(const team_key *k)
{
    return k->record;
}

bool key_check_live(const team_key *k, error *err)
{
    if (k->is_revoked || team_is_deleted(k->team))
        return error_set(err, ERR_UNAUTHENTICATED, "the API key %s has been revoked", k->id);
    return k->expires_ms == 0 || clock_epoch_ms() < k->expires_ms ||
           error_set(err, ERR_UNAUTHENTICATED, "the API key %s has expired", k->id);
}

const char *key_token(const team_key *k, const char *secret, char token[KEY_TOKEN_SIZE])
{
    if (team_is_operator(k->team))
        return secret;
    unsigned char mac[(KEY_TOKEN_SIZE - 1 - KEY_ID_LEN) / 2];
    crypto_generichash(mac, sizeof mac, (const unsigned char *)k->id, KEY_ID_LEN,
                       (const unsigned char *)secret, KEY_TOKEN_SIZE - 1);
    memcpy(token, k->id, KEY_ID_LEN);
    sodium_bin2hex(token + KEY_ID_LEN, KEY_TOKEN_SIZE - KEY_ID_LEN, mac, sizeof mac);
    return token;
}

static void end(team_key *k)
{
    if (!TAKE_VALUE(k->has_ended, true) && k->list->on_end)
        k->list->on_end(k->list->data, k);
}

static void end_expired(uv_timer_t *timer)
{
    const key_list *list = timer->data;
    int64_t next_ms = INT64_MAX;
    for (const team *t = NULL; (t = team_next(list->teams, t));) {
        for (team_key *k = NULL; (k = key_next(t, k));) {
            if (!key_check_live(k, NULL))
                end(k);
            else if (k->expires_ms > 0)
                next_ms = MIN(next_ms, k->expires_ms);
        }
    }
    int64_t wait_ms = MAX(next_ms - clock_epoch_ms(), 1);
    if (next_ms < INT64_MAX)
        uv_timer_start(timer, end_expired, (uint64_t)MIN(wait_ms, LONGEST_WAIT_MS), 0);
}

void key_list_watch(key_list *list, void (*on_end)(void *data, const team_key *k), void *data)
{
    end_expired(&list->expiry_timer);
    list->on_end = on_end;
    list->data = data;
}

static int64_t created_ms(const team_key *k)
{
    return json_get_integer(k->record, "created_ms", 0);
}

static team_key *add(key_list *list, team *t, const char *id, json_t *record)
{
    team_key *k = xalloc(sizeof *k);
    *k = (team_key){.list = list,
                    .team = t,
                    .record = json_incref(record),
                    .expires_ms = json_get_integer(record, "expires_ms", 0),
                    .is_revoked = json_object_get(record, "revoked_ms") != NULL};
    memcpy(k->id, id, KEY_ID_LEN);
    if (!tsearch(k, &list->by_id, compare_ids))
        abort();
    team_key **place = &team_get_activity(t)->first_key;
    while (*place && created_ms(*place) <= created_ms(k))
        place = &(*place)->next;
    k->next = *place;
    return *place = k;
}

static bool is_long_ended(const json_t *record)
{
    int64_t ended_ms =
        json_get_integer(record, "revoked_ms", json_get_integer(record, "expires_ms", INT64_MAX));
    return ended_ms < clock_epoch_ms() - ENDED_KEPT_MS;
}

/* All that another node can do to a key is to make it, and to revoke it. */
static void on_change(void *data, const char *id, json_t *record)
{
    key_list *list = data;
    team *t = team_find(list->teams, json_get_string(record, "team") ?: "", NULL);
    team_key *k = t ? key_find(list, id) ?: add(list, t, id, record) : NULL;
    if (k && json_object_get(record, "revoked_ms")) {
        json_object_update(k->record, record);
        k->is_revoked = true;
    }
    if (k && k->is_revoked)
        end(k);
    else
        uv_timer_start(&list->expiry_timer, end_expired, 0, 0);
}

key_list *key_list_load(uv_loop_t *loop, store *s, team_list *teams, error *err)
{
    AUTO_JSON json_t *records = store_load_versioned(s, RECORD_KIND, FORMAT_VERSION, err);
    const char *id;
    json_t *record;
    json_object_foreach (records, id, record) {
        if (!team_find(teams, json_get_string(record, "team") ?: "", NULL) ||
            !id_is_hex(id, KEY_ID_LEN) ||
            !id_is_hex(json_get_string(record, "hash"), HASH_SIZE - 1)) {
            error_format(err, ERR_INVALID, "the stored key %s is damaged", id);
            return NULL;
        }
    }
    if (!records)
        return NULL;
    key_list *list = xalloc(sizeof *list);
    *list =
        (key_list){s, teams, .operator_key = {TEAM_OPERATOR, .team = team_find(teams, NULL, NULL)}};
    uv_timer_init(loop, &list->expiry_timer);
    list->expiry_timer.data = list;
    store_watch(s, RECORD_KIND, on_change, list);
    json_object_foreach (records, id, record) {
        if (is_long_ended(record))
            store_write(s, RECORD_KIND, id, NULL, STORE_WRITTEN, NULL, NULL);
        else
            add(list, team_find(teams, json_get_string(record, "team"), NULL), id, record);
    }
    return list;
}

typedef struct {
    team_key *key;
    char text[TEXT_SIZE];
    key_created done;
    void *data;
} creation;

static void mark_revoked(team_key *k)
{
    if (!TAKE_VALUE(k->is_revoked, true))
        json_object_set_new(k->record, "revoked_ms", json_integer(clock_epoch_ms()));
    end(k);
}

static void on_created(void *data, const error *err)
{
    AUTO_FREE creation *c = data;
    if (err)
        mark_revoked(c->key);
    else
        log_info("key_created", "key", c->key->id, "team", team_name(c->key->team));
    c->done(c->data, err ? NULL : c->key, err || !*c->text ? NULL : c->text, err);
    sodium_memzero(c->text, sizeof c->text);
}

static bool check_order(const key_list *list, const team *t, const key_order *order, error *err)
{
    if (team_is_operator(t))
        return error_set(err, ERR_INVALID, "the operator has only the key in the state folder");
    if ((order->id || order->hash) &&
        (!id_is_hex(order->id, KEY_ID_LEN) || !id_is_hex(order->hash, HASH_SIZE - 1)))
        return error_set(err, ERR_INVALID, "keyID and hash must both be as GET /keys gave them");
    if (key_find(list, order->id))
        return error_set(err, ERR_CONFLICT, "key %s exists already", order->id);
    size_t count = 0;
    for (const team_key *k = NULL; (k = key_next(t, k));)
        count += key_check_live(k, NULL);
    return count < KEY_MAX_PER_TEAM ||
           error_set(err, ERR_CONFLICT, "team %s has %d keys, which is the limit: revoke one",
                     team_name(t), KEY_MAX_PER_TEAM);
}

void key_create(key_list *list, team *t, const key_order *order, key_created done, void *data)
{
    error err;
    if (!check_order(list, t, order, &err)) {
        done(data, NULL, NULL, &err);
        return;
    }
    creation *c = xalloc(sizeof *c);
    *c = (creation){.done = done, .data = data};
    char *random_part = c->text + strlen(KEY_PREFIX);
    while (!order->id && (!*c->text || find_by_prefix(list, random_part))) {
        memcpy(c->text, KEY_PREFIX, sizeof KEY_PREFIX);
        id_random_hex(random_part, KEY_ID_LEN + SECRET_LEN + 1);
    }
    char hex[HASH_SIZE];
    AUTO_JSON json_t *record =
        json_pack("{si ss ss ss* sI so*}", "version", FORMAT_VERSION, "team", team_name(t), "hash",
                  order->hash ?: hash_of(c->text, hex), "name", order->name, "created_ms",
                  (json_int_t)clock_epoch_ms(), "expires_ms",
                  order->expires_ms ? json_integer(order->expires_ms) : NULL);
    c->key = add(list, t, order->id ?: random_part, record);
    store_write(list->store, RECORD_KIND, c->key->id, record, STORE_SYNCED, on_created, c);
    if (order->expires_ms)
        uv_timer_start(&list->expiry_timer, end_expired, 0, 0);
}

void key_revoke(team_key *k, store_done done, void *data)
{
    log_info("key_revoked", "key", k->id, "team", team_name(k->team));
    mark_revoked(k);
    store_write(k->list->store, RECORD_KIND, k->id, k->record, STORE_SYNCED, done, data);
}
