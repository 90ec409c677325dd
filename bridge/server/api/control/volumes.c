/* Making, listing and deleting volumes. */
#include "server/api/api.h"
#include "server/sandboxes/volume.h"

static json_t *view_of(const volume *v)
{
    return json_pack("{ss ss si ss}", "volumeID", volume_id(v), "name", volume_name(v), "sizeMB",
                     volume_size_mb(v), "team", team_name(scope_team(volume_owner(v))));
}

/* Without E2B_VOLUME_API_URL, the SDKs send content and token to "api." and this domain. Were it
 * left out, that would be the public service. */
static void reply_with_token(api_request *request, int status, const volume *v)
{
    json_t *view = view_of(v);
    json_object_update_new(view, json_pack("{so ss}", "token", api_token(request, volume_token(v)),
                                           "domain", request->api->domain));
    api_reply(request, status, view);
}

static void on_created(void *request, const volume *v, const error *err)
{
    if (v)
        reply_with_token(request, 201, v);
    else
        api_fail(request, err);
}

static void create(api_request *request)
{
    const char *name = "";
    int64_t size_mb = 0;
    error err;
    if (api_check_fields(request->body, (const char *[]){"name", "sizeMB", NULL}, &err) &&
        json_field_string(request->body, "name", &name, &err) &&
        json_field_integer(request->body, "sizeMB", 1, INT32_MAX, &size_mb, &err))
        volume_create(request->scope, name, (uint32_t)size_mb, on_created, request);
    else
        api_fail(request, &err);
}

static void list(api_request *request)
{
    json_t *views = json_array();
    for (const volume *v = NULL; (v = volume_next(request->scope, v));)
        json_array_append_new(views, view_of(v));
    api_reply(request, 200, views);
}

/* NULL if the request has been refused. */
static volume *find(api_request *request)
{
    const scope *sc = request->scope;
    const char *given = http_param(request->http, "volume");
    error err;
    volume *v = volume_find(sc, given, NULL) ?: volume_find_by_name(sc, given, &err);
    if (!v)
        api_fail(request, &err);
    return v;
}

static void describe(api_request *request)
{
    const volume *v = find(request);
    if (v)
        reply_with_token(request, 200, v);
}

static void on_deleted(void *request, const volume *v, const error *err)
{
    (void)v;
    api_reply_when_done(request, NULL, err);
}

static void delete_volume(api_request *request)
{
    volume *v = find(request);
    if (v)
        volume_delete(v, on_deleted, request);
}

static const api_route routes[] = {
    {"POST", "/volumes", create, .access = ACCESS_API_KEY},
    {"GET", "/volumes", list, .access = ACCESS_API_KEY},
    {"GET", "/volumes/{volume}", describe, .access = ACCESS_API_KEY},
    {"DELETE", "/volumes/{volume}", delete_volume, .access = ACCESS_API_KEY},
};

API_SURFACE(routes);
