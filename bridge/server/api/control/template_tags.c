/* Tagging built templates, and deleting tags, templates and snapshots. */
#include "base/alloc.h"
#include "server/api/control/view.h"
#include "server/builds/build.h"
#include "server/builds/catalog.h"

static void refuse_as_missing(api_request *request, const char *name)
{
    AUTO_TEMPLATE template *t = scope_open_template(request->scope, name, NULL);
    if (t)
        api_refuse(request, ERR_UNSUPPORTED,
                   "%s is a template that was built on the host, and only `cellbridge template` "
                   "can change it",
                   name);
    else
        api_refuse(request, ERR_NOT_FOUND, "template or snapshot %.200s was not found", name);
}

static void list_tags(api_request *request)
{
    const char *name = http_param(request->http, "id");
    AUTO_JSON json_t *rows = json_array();
    for (const snapshot *tag = NULL; (tag = catalog_next_tag(request->scope, name, tag));)
        json_array_append_new(rows, json_pack("{ss ss so}", "tag", catalog_tag_of(tag), "buildID",
                                              catalog_build_id(tag), "createdAt",
                                              view_time(snapshot_created_us(tag))));
    AUTO_TEMPLATE template *on_host = scope_open_template(request->scope, name, NULL);
    if (json_array_size(rows) > 0 || on_host)
        api_reply(request, 200, TAKE(rows));
    else
        refuse_as_missing(request, name);
}

/* A request that waits for changes to snapshots. */
typedef struct {
    api_request *request;
    const scope *owner;
    json_t *reply; /* NULL for none */
    size_t awaited;
    error failure;
} change;

static change *change_new(api_request *request, const scope *owner)
{
    change *c = xalloc(sizeof *c);
    *c = (change){request, owner, .awaited = 1};
    return c;
}

static void settle(void *data, const error *err)
{
    change *c = data;
    if (err)
        c->failure = *err;
    if (--c->awaited > 0)
        return;
    build_list_prune(c->request->api->builds, c->owner);
    if (c->failure.code != ERR_NONE)
        api_fail(c->request, &c->failure);
    else if (c->reply)
        http_reply_json(c->request->http, 201, c->reply);
    else
        http_reply_empty(c->request->http, 204);
    json_decref(c->reply);
    free(c);
}

static void on_deleted(void *data, json_t *result, const error *err)
{
    (void)result;
    settle(data, err);
}

static void add_deletion(change *c, snapshot *snap)
{
    c->owner = snapshot_owner(snap);
    c->awaited++;
    snapshot_delete(snap, on_deleted, c);
}

static bool read_tags(api_request *request, const char *key, const char **name, json_t **tags)
{
    error err;
    if (api_check_fields(request->body, (const char *[]){key, "tags", NULL}, &err) &&
        json_field_string(request->body, key, name, &err) &&
        json_field_string_list(request->body, "tags", tags, &err))
        return true;
    api_fail(request, &err);
    return false;
}

static void assign_tags(api_request *request)
{
    const char *target = "";
    json_t *tags = NULL;
    if (!read_tags(request, "target", &target, &tags))
        return;
    snapshot *from = snapshot_find(request->scope, target);
    if (!from || !catalog_build_id(from)) {
        refuse_as_missing(request, target);
        return;
    }
    error err;
    AUTO_FREE char *name = catalog_name_of(snapshot_owner(from), from);
    AUTO_JSON json_t *names = build_tagged_names(snapshot_owner(from), name, tags, &err);
    if (!names) {
        api_fail(request, &err);
        return;
    }
    change *c = change_new(request, snapshot_owner(from));
    c->reply = json_pack("{sO ss}", "tags", tags, "buildID", catalog_build_id(from));
    const sandbox_settings *settings = snapshot_get_settings(from);
    snapshot_copy(from, names, settings->env, settings->metadata, settle, c);
}

static bool is_listed(const json_t *tags, const char *tag)
{
    for (size_t i = 0; i < json_array_size(tags); i++) {
        if (strcmp(json_string_value(json_array_get(tags, i)), tag) == 0)
            return true;
    }
    return false;
}

static void remove_tags(api_request *request)
{
    const char *name = "";
    json_t *tags = NULL;
    if (!read_tags(request, "name", &name, &tags))
        return;
    if (!catalog_next_tag(request->scope, name, NULL)) {
        refuse_as_missing(request, name);
        return;
    }
    change *c = change_new(request, request->scope);
    for (snapshot *tag = NULL; (tag = catalog_next_tag(request->scope, name, tag));) {
        if (is_listed(tags, catalog_tag_of(tag)))
            add_deletion(c, tag);
    }
    settle(c, NULL);
}

/* To E2B a snapshot is a template. */
static void delete_template(api_request *request)
{
    const scope *sc = request->scope;
    const char *name = http_param(request->http, "id");
    snapshot *snap = snapshot_find(sc, name);
    if (!snap && !catalog_next_tag(sc, name, NULL) &&
        !build_next(request->api->builds, sc, name, NULL)) {
        refuse_as_missing(request, name);
        return;
    }
    change *c = change_new(request, sc);
    if (snap && (strchr(name, ':') || !catalog_build_id(snap))) {
        add_deletion(c, snap);
    } else if (build_list_drop(request->api->builds, sc, name, &c->failure)) {
        for (snapshot *tag = NULL; (tag = catalog_next_tag(sc, name, tag));)
            add_deletion(c, tag);
    }
    settle(c, NULL);
}

static const api_route routes[] = {
    {"GET", "/templates/{id}/tags", .handler = list_tags},
    {"POST", "/templates/tags", .handler = assign_tags},
    {"DELETE", "/templates/tags", .handler = remove_tags},
    {"DELETE", "/templates/{id}", .handler = delete_template},
};

API_SURFACE(routes);
