/* Listing templates: those that were built on the host, and those built through the API. */
#include "base/alloc.h"
#include "server/api/control/page.h"
#include "server/api/control/view.h"
#include "server/builds/build.h"
#include "server/builds/catalog.h"

static json_t *view_languages(const template *t)
{
    json_t *languages = json_array();
    for (size_t i = 0; t && i < template_kernel_count(t); i++)
        json_array_append_new(languages, json_string(template_kernel_at(t, i)->language));
    return languages;
}

static json_t *view_limits(sandbox_limits limits)
{
    return json_pack("{si si si ss}", "cpuCount", limits.cpu_count, "memoryMB", limits.memory_mb,
                     "diskSizeMB", limits.disk_mb, "envdVersion", ENVD_VERSION);
}

/* E2B's SDKs need every field. Sandboxes are not counted. */
static json_t *view_basics(const char *name, bool is_on_host, int64_t created_us,
                           int64_t updated_us, size_t build_count)
{
    return json_pack("{ss s[s] sb sb so so sn sn si sI ss}", "templateID", name, "names", name,
                     "public", false, "isDefault", is_on_host, "createdAt", view_time(created_us),
                     "updatedAt", view_time(updated_us), "createdBy", "lastSpawnedAt", "spawnCount",
                     0, "buildCount", (json_int_t)build_count, "buildStatus", "ready");
}

static json_t *view_host_template(const scope *sc, const template *t)
{
    json_t *view = view_basics(template_name(t), true, 0, 0, 1);
    json_object_update_new(view, view_limits(scope_default_limits(sc, t)));
    json_object_update_new(view, json_pack("{ss ss? so? so}", "buildID", template_version(t),
                                           "description", template_description(t), "aliases",
                                           json_deep_copy(template_aliases(t)), "languages",
                                           view_languages(t)));
    return view;
}

/* Consumes tags. */
static json_t *view_build(const char *id, build_status status, sandbox_limits limits,
                          int64_t created_us, int64_t finished_us, json_t *tags)
{
    json_t *view = json_pack("{ss ss so so so* so}", "buildID", id, "status",
                             build_status_name(status), "createdAt", view_time(created_us),
                             "updatedAt", view_time(finished_us ?: created_us), "finishedAt",
                             finished_us ? view_time(finished_us) : NULL, "tags", tags);
    json_object_update_new(view, view_limits(limits));
    return view;
}

static json_t *view_tagged_build(const snapshot *tag)
{
    int64_t time_us = snapshot_created_us(tag);
    return view_build(catalog_build_id(tag), BUILD_READY, snapshot_get_settings(tag)->limits,
                      time_us, time_us, json_array());
}

/* The builds that have a tag, by id, from the one that was tagged last. */
static json_t *tagged_builds(const scope *sc, const char *name)
{
    json_t *builds = json_object();
    for (const snapshot *tag = NULL; (tag = catalog_next_tag(sc, name, tag));) {
        const char *id = catalog_build_id(tag);
        if (!json_object_get(builds, id))
            json_object_set_new(builds, id, view_tagged_build(tag));
        json_array_append_new(json_object_get(json_object_get(builds, id), "tags"),
                              json_string(catalog_tag_of(tag)));
    }
    return builds;
}

/* It is described by its default tag, or else by its newest. */
static json_t *view_built_template(const api_request *request, const snapshot *newest)
{
    const scope *sc = request->scope;
    AUTO_FREE char *name = catalog_name_of(sc, newest);
    const snapshot *oldest = newest, *usual = NULL;
    for (const snapshot *tag = newest; tag; tag = catalog_next_tag(sc, name, tag)) {
        oldest = tag;
        usual = strcmp(catalog_tag_of(tag), "default") == 0 ? tag : usual;
    }
    const snapshot *shown = usual ?: newest;
    AUTO_JSON json_t *builds = tagged_builds(sc, name);
    AUTO_TEMPLATE template *base =
        isolation_open_template(scope_config(sc)->isolation, snapshot_template_dir(shown), NULL);
    json_t *view = view_basics(name, false, snapshot_created_us(oldest),
                               snapshot_created_us(newest), json_object_size(builds));
    json_object_update_new(view, view_limits(snapshot_get_settings(shown)->limits));
    json_object_update_new(
        view, json_pack("{ss sn s[s] so sO*}", "buildID", catalog_build_id(shown), "description",
                        "aliases", name, "languages", view_languages(base), "defaultBuild",
                        usual ? json_object_get(builds, catalog_build_id(usual)) : NULL));
    const build *last = build_next(request->api->builds, sc, name, NULL);
    if (last)
        json_object_set_new(view, "buildStatus",
                            json_string(build_status_name(build_get(last)->status)));
    return view;
}

static void add_built_templates(const api_request *request, page *p)
{
    AUTO_JSON json_t *seen = json_object();
    for (const snapshot *tag = NULL; !p->has_more && (tag = snapshot_next(request->scope, tag));) {
        AUTO_FREE char *name = catalog_name_of(request->scope, tag);
        if (!catalog_build_id(tag) || json_object_get(seen, name))
            continue;
        json_object_set_new(seen, name, json_true());
        if (page_wants(p, snapshot_created_us(tag)))
            json_array_append_new(p->rows, view_built_template(request, tag));
    }
}

static void list_all(api_request *request)
{
    AUTO_JSON json_t *catalog = scope_template_catalog(request->scope);
    page all = {.limit = INT64_MAX, .rows = json_array()};
    const char *dir;
    json_t *manifest;
    json_object_foreach (catalog, dir, manifest) {
        AUTO_TEMPLATE template *t = template_from_manifest(dir, manifest, NULL);
        if (t)
            json_array_append_new(all.rows, view_host_template(request->scope, t));
    }
    add_built_templates(request, &all);
    page_reply(&all, request);
}

static void list_built(api_request *request)
{
    page p;
    error err;
    if (!page_open(&p, request, PAGE_DEFAULT_LIMIT, &err)) {
        api_fail(request, &err);
        return;
    }
    add_built_templates(request, &p);
    page_reply(&p, request);
}

/* Also for the SDKs' Template.exists, which may name a tag, or a snapshot. */
static void show(api_request *request)
{
    const char *name = http_param(request->http, "id") ?: http_param(request->http, "alias");
    const snapshot *tag = catalog_next_tag(request->scope, name, NULL);
    const snapshot *snap = snapshot_find(request->scope, name);
    error err;
    AUTO_TEMPLATE template *t =
        tag || snap ? NULL : scope_open_template(request->scope, name, &err);
    int64_t time_us = snap ? snapshot_created_us(snap) : 0;
    if (tag)
        api_reply(request, 200, view_built_template(request, tag));
    else if (snap)
        api_reply(request, 200, view_basics(name, false, time_us, time_us, 1));
    else if (t)
        api_reply(request, 200, view_host_template(request->scope, t));
    else
        api_fail(request, &err);
}

static bool passes_filters(const api_request *request, const json_t *row)
{
    const char *statuses = http_query(request->http, "statuses");
    const char *wanted = http_query(request->http, "tags");
    const json_t *tags = json_object_get(row, "tags");
    bool has_tag = !wanted;
    for (size_t i = 0; !has_tag && i < json_array_size(tags); i++)
        has_tag = http_list_has(wanted, json_string_value(json_array_get(tags, i)));
    return has_tag && (!statuses || http_list_has(statuses, json_get_string(row, "status")));
}

/* They fit one page: those that are under way or have failed, and then those with a tag. */
static void list_builds(api_request *request)
{
    const char *name = http_param(request->http, "id");
    AUTO_JSON json_t *builds = json_object();
    for (const build *b = NULL; (b = build_next(request->api->builds, request->scope, name, b));) {
        const build_facts *f = build_get(b);
        if (f->status != BUILD_READY)
            json_object_set_new(builds, f->id,
                                view_build(f->id, f->status, f->limits, f->created_us,
                                           f->finished_us, json_incref(f->tags)));
    }
    json_object_update_new(builds, tagged_builds(request->scope, name));
    if (json_object_size(builds) == 0) {
        api_refuse(request, ERR_NOT_FOUND, "no build of %.200s was found", name);
        return;
    }
    json_t *rows = json_array();
    const char *id;
    json_t *row;
    json_object_foreach (builds, id, row) {
        if (passes_filters(request, row))
            json_array_append(rows, row);
    }
    api_reply(request, 200, rows);
}

/* Those that still have a log. A template whose builds have all failed is in no other list. */
static void list_recent_builds(api_request *request)
{
    json_t *rows = json_array();
    for (const build *b = NULL; (b = build_next_seen(request->api->builds, request->scope, b));) {
        const build_facts *f = build_get(b);
        json_t *row = view_build(f->id, f->status, f->limits, f->created_us, f->finished_us,
                                 json_incref(f->tags));
        json_object_update_new(row, json_pack("{ss ss}", "templateID", f->name, "team",
                                              team_name(scope_team(f->owner))));
        json_array_append_new(rows, row);
    }
    api_reply(request, 200, rows);
}

static const api_route routes[] = {
    {"GET", "/templates", .handler = list_all},
    {"GET", "/template-builds", .handler = list_recent_builds},
    {"GET", "/v2/templates", .handler = list_built},
    {"GET", "/v2/templates/{id}", .handler = show},
    {"GET", "/templates/aliases/{alias}", .handler = show},
    {"GET", "/templates/{id}/builds", .handler = list_builds},
};

API_SURFACE(routes);
