/* What a backup holds of a team and no other route gives: its usage by the hour, and its secrets,
 * which stay encrypted. The operator counts as a team. */
#include "base/alloc.h"
#include "server/api/api.h"
#include "server/sandboxes/secret.h"

enum { MAX_BODY = 128 * MIB };

typedef struct {
    api_request *request;
    scope *owner;
    size_t awaited;
    json_int_t unreadable_count;
    error failure;
} transfer;

/* NULL if the request has been refused. */
static transfer *begin(api_request *request)
{
    error err;
    scope *owner = scope_find_team(request->scope, http_param(request->http, "team"), &err);
    if (!owner) {
        api_fail(request, &err);
        return NULL;
    }
    transfer *t = xalloc(sizeof *t);
    *t = (transfer){request, owner, .awaited = 1};
    request->release_state = free;
    return request->state = t;
}

static void reply_with_records(void *data, json_t *usage, const error *err)
{
    const transfer *t = data;
    if (err) {
        api_fail(t->request, err);
        return;
    }
    json_t *secrets = json_array();
    for (const json_t *each = NULL; (each = secret_next(t->owner, each));) {
        if (secret_owner(t->owner, each) == t->owner)
            json_array_append(secrets, (json_t *)each);
    }
    api_reply(t->request, 200, json_pack("{so sO}", "secrets", secrets, "usage", usage));
}

static void read_usage(void *data, const error *err)
{
    (void)err;
    transfer *t = data;
    ledger_export(t->request->api->ledger, scope_team(t->owner), reply_with_records, t);
}

static void export_records(api_request *request)
{
    transfer *t = begin(request);
    if (t)
        scope_read_meters(t->owner, NULL, read_usage, t);
}

static void reply_with_outcome(void *data, const error *err)
{
    const transfer *t = data;
    if (t->failure.code != ERR_NONE)
        api_fail(t->request, &t->failure);
    else if (err)
        api_fail(t->request, err);
    else
        api_reply(t->request, 200, json_pack("{sI}", "unreadableSecrets", t->unreadable_count));
}

static void on_secret(void *data, json_t *secret, const error *err)
{
    transfer *t = data;
    if (err)
        t->failure = *err;
    if (secret) {
        AUTO_JSON json_t *value =
            secret_reveal(t->owner, span_of(json_get_string(secret, "reference")), NULL);
        t->unreadable_count += !value;
    }
    if (--t->awaited == 0)
        scope_apply_secrets(t->owner, reply_with_outcome, t);
}

static void restore_secrets(void *data, const error *err)
{
    transfer *t = data;
    const json_t *secrets = json_object_get(t->request->body, "secrets");
    for (size_t i = 0; !err && i < json_array_size(secrets); i++) {
        t->awaited++;
        secret_restore(t->owner, json_array_get(secrets, i), on_secret, t);
    }
    on_secret(t, NULL, err);
}

static bool check_records(const scope *owner, const json_t *body, error *err)
{
    const json_t *secrets = json_object_get(body, "secrets");
    if (team_is_deleted(scope_team(owner)))
        return error_set(err, ERR_CONFLICT, "team %s has been deleted",
                         team_name(scope_team(owner)));
    if (!json_is_array(secrets) || !json_is_object(json_object_get(body, "usage")))
        return error_set(err, ERR_INVALID, "the body must be what a team's export gave");
    for (size_t i = 0; i < json_array_size(secrets); i++) {
        if (!secret_check_record(owner, json_array_get(secrets, i), err))
            return false;
    }
    return true;
}

static void import_records(api_request *request)
{
    transfer *t = begin(request);
    error err;
    if (t && check_records(t->owner, request->body, &err))
        ledger_import(request->api->ledger, scope_team(t->owner),
                      json_object_get(request->body, "usage"), restore_secrets, t);
    else if (t)
        api_fail(request, &err);
}

static const api_route routes[] = {
    {"GET", "/teams/{team}/export", export_records, .access = ACCESS_OPERATOR},
    {"POST", "/teams/{team}/import", import_records, ACCESS_OPERATOR, .max_body = MAX_BODY},
};
API_SURFACE(routes);
