/* E2B's routes by which a template is built: asking for a build, starting it and following it. */
#include "base/alloc.h"
#include "server/api/api.h"
#include "server/api/control/options.h"
#include "server/builds/build.h"
#include "server/builds/catalog.h"

enum { LOG_PAGE_LEN = 100, MAX_ORDER_BYTES = MIB };

static bool read_limits(const json_t *body, sandbox_limits *limits, error *err)
{
    int64_t cpu_count = 0, memory_mb = 0, disk_mb = 0;
    bool is_read =
        json_field_integer(body, "cpuCount", 1, INT32_MAX, &cpu_count, err) &&
        json_field_integer(body, "memoryMB", OPTIONS_MIN_MEMORY_MB, INT32_MAX, &memory_mb, err) &&
        json_field_integer(body, "minFreeDiskMb", 0, INT32_MAX, &disk_mb, err);
    *limits = (sandbox_limits){(uint32_t)cpu_count, (uint32_t)memory_mb, 0, (uint32_t)disk_mb};
    return is_read;
}

static build *read_build(api_request *request, error *err)
{
    /* Any sandbox can be given more than its template has, so the two maxima need nothing. */
    static const char *const known[] = {"name",          "alias",       "tags",
                                        "cpuCount",      "memoryMB",    "maxCpuCount",
                                        "minFreeDiskMb", "maxMemoryMB", NULL};
    const char *given = "";
    json_t *further = NULL;
    sandbox_limits limits;
    if (!api_check_fields(request->body, known, err) ||
        !json_field_string(request->body, "alias", &given, err) ||
        !json_field_string(request->body, "name", &given, err) ||
        !json_field_string_list(request->body, "tags", &further, err) ||
        !read_limits(request->body, &limits, err))
        return NULL;
    const char *colon = strchr(given, ':');
    const char *first = colon ? colon + 1 : json_array_size(further) > 0 ? NULL : "default";
    AUTO_JSON json_t *tags = json_pack("[s*]", first);
    json_array_extend(tags, further);
    AUTO_FREE char *name = xstrndup(given, strcspn(given, ":"));
    return build_new(request->api->builds, request->scope, name, tags, limits, err);
}

static void request_build(api_request *request)
{
    error err;
    const build *b = read_build(request, &err);
    if (!b) {
        api_fail(request, &err);
        return;
    }
    const build_facts *facts = build_get(b);
    api_reply(request, 202,
              json_pack("{ss ss sb s[s] s[s] sO}", "templateID", facts->name, "buildID", facts->id,
                        "public", false, "aliases", facts->name, "names", facts->name, "tags",
                        facts->tags));
}

static build *find_build(const api_request *request)
{
    const char *name = http_param(request->http, "id");
    build *b = NULL;
    while ((b = build_next(request->api->builds, request->scope, name, b)) &&
           strcmp(build_get(b)->id, http_param(request->http, "build")) != 0)
        ;
    return b;
}

static void refuse_as_missing(api_request *request)
{
    api_refuse(request, ERR_NOT_FOUND,
               "build %.100s was not found; a build that is under way ends with its bridge",
               http_param(request->http, "build"));
}

static void start_build(api_request *request)
{
    static const char *const known[] = {"fromImage", "fromImageRegistry", "fromTemplate", "steps",
                                        "startCmd",  "readyCmd",          "force",        NULL};
    build *b = find_build(request);
    build_order *order = NULL;
    error err;
    if (!b)
        refuse_as_missing(request);
    else if (api_check_fields(request->body, known, &err) &&
             (order = build_order_new(request->body, &err)) && build_start(b, order, &err))
        http_reply_empty(request->http, 202);
    else
        api_fail(request, &err);
}

static json_t *read_log(const api_request *request, const build_log *log, error *err)
{
    int64_t offset = 0, limit = LOG_PAGE_LEN;
    build_log_level level;
    return api_query_integer(request, "logsOffset", 0, INT32_MAX, &offset, err) &&
                   api_query_integer(request, "limit", 0, LOG_PAGE_LEN, &limit, err) &&
                   build_log_parse_level(http_query(request->http, "level") ?: "debug", &level, err)
               ? build_log_read(log, level, (size_t)offset, (size_t)limit)
               : NULL;
}

/* Consumes entries. */
static json_t *view_status(const api_request *request, build_status status, json_t *entries)
{
    json_t *lines = json_array();
    for (size_t i = 0; i < json_array_size(entries); i++)
        json_array_append(lines, json_object_get(json_array_get(entries, i), "message"));
    return json_pack("{ss ss ss so so}", "templateID", http_param(request->http, "id"), "buildID",
                     http_param(request->http, "build"), "status", build_status_name(status),
                     "logs", lines, "logEntries", entries);
}

/* A build outlasts its log for as long as it has a tag. */
static void show_old_status(api_request *request)
{
    const snapshot *tag = NULL;
    while ((tag = catalog_next_tag(request->scope, http_param(request->http, "id"), tag)) &&
           strcmp(catalog_build_id(tag), http_param(request->http, "build")) != 0)
        ;
    if (tag)
        api_reply(request, 200, view_status(request, BUILD_READY, json_array()));
    else
        refuse_as_missing(request);
}

static void show_status(api_request *request)
{
    const build *b = find_build(request);
    if (!b) {
        show_old_status(request);
        return;
    }
    const build_facts *facts = build_get(b);
    error err;
    json_t *entries = read_log(request, facts->log, &err);
    if (!entries) {
        api_fail(request, &err);
        return;
    }
    json_t *view = view_status(request, facts->status, entries);
    if (facts->status == BUILD_ERROR)
        json_object_set_new(
            view, "reason",
            json_pack("{so ss so}", "message", json_from_text(span_of(facts->failure.message)),
                      "step", build_log_step(facts->log), "logEntries",
                      build_log_read(facts->log, BUILD_LOG_ERROR, 0, LOG_PAGE_LEN)));
    api_reply(request, 200, view);
}

static const api_route routes[] = {
    {"POST", "/v3/templates", .handler = request_build},
    {"POST", "/v2/templates/{id}/builds/{build}", start_build, .max_body = MAX_ORDER_BYTES},
    {"GET", "/templates/{id}/builds/{build}/status", .handler = show_status},
};

API_SURFACE(routes);
