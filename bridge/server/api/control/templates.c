/* The templates that have been built. */
#include "server/api/api.h"

static json_t *view_template(const scope *sc, const template *t)
{
    json_t *languages = json_array();
    for (size_t i = 0; i < template_kernel_count(t); i++)
        json_array_append_new(languages, json_string(template_kernel_at(t, i)->language));
    sandbox_limits limits = scope_default_limits(sc, t);
    return json_pack("{ss ss ss? so? so si si si}", "templateID", template_name(t), "buildID",
                     template_version(t), "description", template_description(t), "aliases",
                     json_deep_copy(template_aliases(t)), "languages", languages, "cpuCount",
                     limits.cpu_count, "memoryMB", limits.memory_mb, "diskSizeMB", limits.disk_mb);
}

static void list_templates(api_request *request)
{
    AUTO_JSON json_t *catalog = scope_template_catalog(request->scope);
    json_t *rows = json_array();
    const char *dir;
    json_t *manifest;
    json_object_foreach (catalog, dir, manifest) {
        template *t = template_from_manifest(dir, manifest, NULL);
        if (t)
            json_array_append_new(rows, view_template(request->scope, t));
        template_free(t);
    }
    api_reply(request, 200, rows);
}

/* The SDKs' Template.exists. */
static void resolve_alias(api_request *request)
{
    error err;
    template *t = scope_open_template(request->scope, http_param(request->http, "alias"), &err);
    if (t)
        api_reply(request, 200, json_pack("{ss sb}", "templateID", template_name(t), "public", 0));
    else
        api_fail(request, &err);
    template_free(t);
}

static const api_route routes[] = {
    {"GET", "/templates", .handler = list_templates},
    {"GET", "/templates/aliases/{alias}", .handler = resolve_alias},
};

API_SURFACE(routes);
