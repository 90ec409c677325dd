/* Making, listing and revoking teams' keys. */
#include "base/clock.h"
#include "server/api/control/view.h"

enum { MAX_NAME_LEN = 200 };

static json_t *view_moment(const json_t *record, const char *name)
{
    int64_t epoch_ms = json_get_integer(record, name, 0);
    return epoch_ms ? view_time(epoch_ms * 1000) : NULL;
}

static json_t *view_key(const team_key *k)
{
    const json_t *record = key_record(k);
    const char *state = key_check_live(k, NULL)                 ? "active"
                        : json_object_get(record, "revoked_ms") ? "revoked"
                                                                : "expired";
    return json_pack(
        "{ss ss sO? ss sO so? so? so?}", "keyID", key_id(k), "team", team_name(key_team(k)), "name",
        json_object_get(record, "name"), "state", state, "hash", json_object_get(record, "hash"),
        "createdAt", view_moment(record, "created_ms"), "expiresAt",
        view_moment(record, "expires_ms"), "revokedAt", view_moment(record, "revoked_ms"));
}

static void on_created(void *data, const team_key *k, const char *text, const error *err)
{
    api_request *request = data;
    if (err) {
        api_fail(request, err);
        return;
    }
    json_t *view = view_key(k);
    if (text)
        json_object_set_new(view, "key", json_string(text));
    api_reply(request, 201, view);
    api_audit(request, NULL, key_id(k));
}

static bool read_order(const json_t *body, key_order *order, error *err)
{
    static const char *const known[] = {"team", "name", "expiresInSeconds", "keyID", "hash", NULL};
    int64_t life_s = 0;
    bool ok =
        api_check_fields(body, known, err) && json_field_string(body, "name", &order->name, err) &&
        json_field_integer(body, "expiresInSeconds", 1, SANDBOX_MAX_TIMEOUT_S, &life_s, err) &&
        json_field_string(body, "keyID", &order->id, err) &&
        json_field_string(body, "hash", &order->hash, err);
    order->expires_ms = life_s ? clock_epoch_ms() + life_s * 1000 : 0;
    return ok && (!order->name || strlen(order->name) <= MAX_NAME_LEN ||
                  error_set(err, ERR_INVALID, "a key's name is up to %d bytes", MAX_NAME_LEN));
}

static void create(api_request *request)
{
    key_order order = {0};
    const char *name = NULL;
    error err;
    const scope *sc = NULL;
    if (!read_order(request->body, &order, &err) ||
        !json_field_string(request->body, "team", &name, &err) ||
        (name && !(sc = scope_find_team(request->scope, name, &err))))
        api_fail(request, &err);
    else if (!sc)
        api_refuse(request, ERR_INVALID, "team is missing");
    else if (team_is_deleted(scope_team(sc)))
        api_refuse(request, ERR_CONFLICT, "team %s has been deleted", name);
    else
        key_create(request->api->keys, scope_team(sc), &order, on_created, request);
}

static void list(api_request *request)
{
    const char *name = http_query(request->http, "team");
    error err;
    const scope *chosen = name ? scope_find_team(request->scope, name, &err) : request->scope;
    if (!chosen) {
        api_fail(request, &err);
        return;
    }
    json_t *views = json_array();
    for (const scope *sc = NULL; (sc = scope_next_team(chosen, sc));) {
        for (const team_key *k = NULL; (k = key_next(scope_team(sc), k));)
            json_array_append_new(views, view_key(k));
    }
    api_reply(request, 200, views);
}

static void on_revoked(void *request, const error *err)
{
    api_reply_when_done(request, NULL, err);
}

static void revoke_key(api_request *request)
{
    team_key *k = key_find(request->api->keys, http_param(request->http, "id"));
    if (k)
        key_revoke(k, on_revoked, request);
    else
        api_refuse(request, ERR_NOT_FOUND,
                   "that key was not found: its id is the %d digits after " KEY_PREFIX, KEY_ID_LEN);
}

static const api_route routes[] = {
    {"POST", "/keys", create, .access = ACCESS_OPERATOR},
    {"GET", "/keys", list, .access = ACCESS_OPERATOR},
    {"DELETE", "/keys/{id}", revoke_key, .access = ACCESS_OPERATOR},
};

API_SURFACE(routes);
