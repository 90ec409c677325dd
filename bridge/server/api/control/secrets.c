/* E2B's secrets API. No reply holds a value. */
#include "server/api/control/page.h"
#include "server/api/control/view.h"
#include "server/sandboxes/secret.h"

/* JSON may take six bytes for one of a value or of the metadata. */
enum { MAX_BODY = 256 * KIB };

static json_t *view_of(const api_request *request, const json_t *secret, bool with_placeholder)
{
    const char *reference = json_get_string(secret, "reference");
    return json_pack(
        "{sO sO sO* sO* so so sb so* ss}", "secretID", json_object_get(secret, "id"), "name",
        json_object_get(secret, "name"), "currentVersion",
        json_object_get(secret, "current_version"), "metadata", json_object_get(secret, "metadata"),
        "createdAt", view_time(json_get_integer(secret, "created_us", 0)), "updatedAt",
        view_time(json_get_integer(secret, "updated_us", 0)), "randomizedPlaceholder",
        span_starts_with(span_of(reference), SECRET_RANDOM_START), "placeholder",
        with_placeholder ? json_sprintf(SECRET_PLACEHOLDER_START "%s}", reference) : NULL, "team",
        team_name(scope_team(secret_owner(request->scope, secret))));
}

static void on_applied(void *data, const error *err)
{
    api_request *request = data;
    if (err || strcmp(request->route->method, "DELETE") == 0) {
        api_reply_when_done(request, NULL, err);
    } else if (http_param(request->http, "secret")) {
        api_reply(request, 200, view_of(request, request->state, false));
    } else {
        api_reply(request, 201, view_of(request, request->state, true));
        api_audit(request, NULL, json_get_string(request->state, "name"));
    }
}

/* The reply waits until no running sandbox has the old value. */
static void on_stored(void *data, json_t *secret, const error *err)
{
    api_request *request = data;
    if (err) {
        api_fail(request, err);
        return;
    }
    api_keep_json(request, json_incref(secret));
    scope_apply_secrets(secret_owner(request->scope, secret), on_applied, request);
}

static bool read_order(const json_t *body, const char *const *known, secret_order *order,
                       error *err)
{
    *order = (secret_order){.name = "", .value = ""};
    return api_check_fields(body, known, err) &&
           json_field_string(body, "name", &order->name, err) &&
           json_field_bool(body, "randomizedPlaceholder", &order->is_randomized, err) &&
           json_field_string(body, "value", &order->value, err) &&
           json_field_string_map(body, "metadata", &order->metadata, err);
}

static void create(api_request *request)
{
    static const char *const known[] = {"name", "value", "metadata", "randomizedPlaceholder", NULL};
    secret_order order;
    error err;
    if (read_order(request->body, known, &order, &err))
        secret_create(request->scope, &order, on_stored, request);
    else
        api_fail(request, &err);
}

static void list(api_request *request)
{
    page p;
    error err;
    if (!page_open(&p, request, PAGE_DEFAULT_LIMIT, &err)) {
        api_fail(request, &err);
        return;
    }
    p.ascending = true;
    for (const json_t *each = NULL; !p.has_more && (each = secret_next(request->scope, each));) {
        if (page_wants(&p, json_get_integer(each, "created_us", 0)))
            json_array_append_new(p.rows, view_of(request, each, true));
    }
    page_reply(&p, request);
}

static const json_t *find(const api_request *request, error *err)
{
    return secret_find(request->scope, http_param(request->http, "secret"), err);
}

static void describe(api_request *request)
{
    bool with_placeholder = true;
    error err;
    const json_t *secret = find(request, &err);
    if (secret && api_query_bool(request, "includePlaceholder", &with_placeholder, &err))
        api_reply(request, 200, view_of(request, secret, with_placeholder));
    else
        api_fail(request, &err);
}

static void update(api_request *request)
{
    secret_order order;
    error err;
    const json_t *secret = find(request, &err);
    if (secret &&
        read_order(request->body, (const char *[]){"value", "metadata", NULL}, &order, &err))
        secret_update(request->scope, secret, &order, on_stored, request);
    else
        api_fail(request, &err);
}

static void delete_secret(api_request *request)
{
    error err;
    const json_t *secret = find(request, &err);
    if (secret)
        secret_delete(request->scope, secret, on_stored, request);
    else
        api_fail(request, &err);
}

static const api_route routes[] = {
    {"POST", "/secrets", create, .max_body = MAX_BODY},
    {"GET", "/secrets", .handler = list},
    {"GET", "/secrets/{secret}", .handler = describe},
    {"POST", "/secrets/{secret}", update, .max_body = MAX_BODY},
    {"DELETE", "/secrets/{secret}", .handler = delete_secret},
};

API_SURFACE(routes);
