/* Making, changing and deleting teams. */
#include "server/api/control/options.h"
#include "server/api/control/view.h"

static json_t *view_network(const json_t *policy)
{
    return policy ? json_pack("{sO* sO* sO* sO*}", "allowOut", json_object_get(policy, "allow"),
                              "denyOut", json_object_get(policy, "deny"), "allow_internet_access",
                              json_object_get(policy, "internet"), "inspectTLS",
                              json_object_get(policy, "inspects"))
                  : NULL;
}

static json_t *view_team(const scope *sc)
{
    const team *t = scope_team(sc);
    const team_rules *rules = team_get_rules(t);
    int64_t used[QUOTA_COUNT];
    scope_quota_use(sc, used);
    json_t *view =
        json_pack("{ss so sb ss? so?}", "name", team_name(t), "createdAt",
                  view_time(team_created_us(t)), "deleted", team_is_deleted(t), "isolation",
                  rules->isolation, "network", view_network(rules->network));
    json_t *in_use = json_object();
    for (team_quota q = 0; q < QUOTA_COUNT; q++) {
        json_object_set_new(view, team_quota_name(q),
                            rules->quotas[q] ? json_integer(rules->quotas[q]) : json_null());
        if (q != QUOTA_REQUESTS_PER_SECOND)
            json_object_set_new(in_use, team_quota_name(q), json_integer(used[q]));
    }
    json_object_set_new(view, "inUse", in_use);
    return view;
}

static void list(api_request *request)
{
    json_t *views = json_array();
    for (const scope *sc = NULL; (sc = scope_next_team(request->scope, sc));) {
        if (!team_is_operator(scope_team(sc)) && !team_is_deleted(scope_team(sc)))
            json_array_append_new(views, view_team(sc));
    }
    api_reply(request, 200, views);
}

static void name_caller(api_request *request)
{
    const team *t = scope_team(request->scope);
    api_reply(request, 200,
              json_pack("{ss sb}", "team", team_name(t), "operator", team_is_operator(t)));
}

/* NULL if the request has been refused. */
static scope *find(api_request *request)
{
    error err;
    scope *sc = scope_find_team(request->scope, http_param(request->http, "team"), &err);
    if (sc && team_is_operator(scope_team(sc)))
        error_format(&err, ERR_INVALID, "the operator has no limits, and cannot be changed");
    else if (sc)
        return request->state = sc;
    api_fail(request, &err);
    return NULL;
}

static void describe(api_request *request)
{
    const scope *sc = find(request);
    if (sc)
        api_reply(request, 200, view_team(sc));
}

static bool read_isolation(const api_request *request, const char **name, error *err)
{
    const char *only = scope_config(request->scope)->only_isolation;
    isolation_kind kind;
    return json_field_string(request->body, "isolation", name, err) &&
           (!*name || isolation_kind_parse(*name, &kind, err)) &&
           (!*name || !only || strcmp(*name, only) == 0 ||
            error_set(err, ERR_INVALID, "this bridge allows only the isolation %s", only));
}

/* A field that is absent stays as it is, and null lifts it. *network is the caller's to free. */
static bool read_rules(const api_request *request, team_rules *rules, json_t **network, error *err)
{
    const json_t *body = request->body;
    const char *known[QUOTA_COUNT + 4] = {[QUOTA_COUNT] = "isolation", "network"};
    if (!http_param(request->http, "team"))
        known[QUOTA_COUNT + 2] = "name";
    for (team_quota q = 0; q < QUOTA_COUNT; q++) {
        known[q] = team_quota_name(q);
        if (json_object_get(body, known[q]))
            rules->quotas[q] = 0;
        if (!json_field_integer(body, known[q], 1, INT32_MAX, &rules->quotas[q], err))
            return false;
    }
    if (json_object_get(body, "isolation"))
        rules->isolation = NULL;
    const json_t *policy = json_object_get(body, "network");
    if (policy && !json_is_null(policy) && !(*network = options_team_network(policy, err)))
        return error_wrap(err, "network");
    if (policy)
        rules->network = *network;
    return api_check_fields(body, known, err) && read_isolation(request, &rules->isolation, err);
}

static void on_created(void *data, const error *err)
{
    api_request *request = data;
    if (err) {
        api_fail(request, err);
        return;
    }
    const char *name = json_get_string(request->body, "name");
    api_reply(request, 201, view_team(scope_find_team(request->scope, name, NULL)));
    api_audit(request, NULL, name);
}

static void create(api_request *request)
{
    team_rules rules = {0};
    AUTO_JSON json_t *network = NULL;
    const char *name = "";
    error err;
    if (json_field_string(request->body, "name", &name, &err) &&
        read_rules(request, &rules, &network, &err))
        team_create(request->api->teams, name, &rules, on_created, request);
    else
        api_fail(request, &err);
}

static void on_applied(void *data, const error *err)
{
    api_request *request = data;
    if (err)
        api_fail(request, err);
    else
        api_reply(request, 200, view_team(request->state));
}

static void on_changed(void *data, const error *err)
{
    api_request *request = data;
    if (err)
        api_fail(request, err);
    else
        scope_apply_rules(request->state, on_applied, request);
}

static void change(api_request *request)
{
    const scope *sc = find(request);
    if (!sc)
        return;
    team *t = scope_team(sc);
    team_rules rules = *team_get_rules(t);
    AUTO_JSON json_t *network = NULL;
    error err;
    if (team_is_deleted(t))
        api_refuse(request, ERR_CONFLICT, "team %s has been deleted", team_name(t));
    else if (read_rules(request, &rules, &network, &err))
        team_set_rules(t, &rules, on_changed, request);
    else
        api_fail(request, &err);
}

static void on_emptied(void *request, const error *err)
{
    api_reply_when_done(request, NULL, err);
}

static void on_deleted(void *data, const error *err)
{
    api_request *request = data;
    if (err) {
        api_fail(request, err);
        return;
    }
    for (team_key *k = NULL; (k = key_next(scope_team(request->state), k));)
        key_revoke(k, NULL, NULL);
    scope_delete_all(request->state, on_emptied, request);
}

/* It can be repeated, to finish what a crash cut short. */
static void delete_team(api_request *request)
{
    const scope *sc = find(request);
    bool is_forced = false;
    error err;
    if (!sc)
        return;
    if (!api_query_bool(request, "force", &is_forced, &err))
        api_fail(request, &err);
    else if (!is_forced && !scope_is_empty(sc))
        api_refuse(request, ERR_CONFLICT,
                   "team %s still owns things: delete them, or have them deleted with it "
                   "(--force, or ?force=true)",
                   team_name(scope_team(sc)));
    else
        team_delete(scope_team(sc), on_deleted, request);
}

static const api_route routes[] = {
    {"GET", "/whoami", .handler = name_caller},
    {"GET", "/teams", .handler = list},
    {"GET", "/teams/{team}", .handler = describe},
    {"POST", "/teams", create, .access = ACCESS_OPERATOR},
    {"PATCH", "/teams/{team}", change, .access = ACCESS_OPERATOR},
    {"DELETE", "/teams/{team}", delete_team, .access = ACCESS_OPERATOR},
};

API_SURFACE(routes);
