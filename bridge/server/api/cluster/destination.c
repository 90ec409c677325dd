#include "server/api/cluster/destination.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/id.h"
#include "server/api/cluster/private.h"
#include "server/api/ports.h"
#include "server/sandboxes/cluster/residence.h"
#include "server/sandboxes/snapshot.h"

#include <sys/param.h>

void destination_release(destination *d)
{
    free(TAKE(d->idempotency_key));
    json_decref(TAKE(d->volumes));
}

bool destination_set_sandbox(destination *d, const char *text)
{
    if (!text || !id_is_hex(text, SANDBOX_ID_SIZE - 1))
        return false;
    memcpy(d->sandbox_id, text, SANDBOX_ID_SIZE);
    return true;
}

static bool is_method(const http_request *http, const char *method)
{
    return strcmp(http_method(http), method) == 0;
}

static bool read_path(destination *d, http_request *http)
{
    static const char *const patterns[] = {"/sandboxes/{id}", "/sandboxes/{id}/{rest...}",
                                           "/v2/sandboxes/{id}/{rest...}"};
    for (size_t i = 0; i < ARRAY_LEN(patterns); i++) {
        if (http_match(http, patterns[i]))
            return destination_set_sandbox(d, http_param(http, "id"));
    }
    return false;
}

destination destination_of_head(const api *a, http_request *http)
{
    destination d = {.wakes = true};
    char of_port[SANDBOX_ID_SIZE];
    if (ports_find_sandbox(a, http, of_port)) {
        destination_set_sandbox(&d, of_port);
    } else if (node_call_is_own(http) && http_match(http, NODE_ROUTE_STREAMS "{id}/{service}")) {
        destination_set_sandbox(&d, http_param(http, "id"));
    } else if (read_path(&d, http)) {
        d.wakes = is_method(http, "POST") || http_header(http, "Upgrade");
    } else if (destination_set_sandbox(&d, http_header(http, "E2b-Sandbox-Id")) ||
               destination_set_sandbox(&d, http_query(http, "sandbox"))) {
        d.wakes = !http_match(http, "/health");
        d.starts_cell = http_match(http, "/execute") || http_match(http, "/mcp") ||
                        http_match(http, "/process.Process/Start");
    }
    return d;
}

static void set_seat(destination *d, scope *owner, seat_kind kind)
{
    d->seat_owner = owner;
    d->seat = kind;
}

static void make_from(destination *d, const api_request *request, const char *origin, bool mounts)
{
    const snapshot *source = origin ? snapshot_find(request->scope, origin) : NULL;
    d->is_new = true;
    if (mounts || (source && seat_is_needed(snapshot_get_settings(source)->mounts)))
        set_seat(d, request->scope, SEAT_VOLUMES);
}

static void creates(destination *d, api_request *request)
{
    const char *key = http_header(request->http, "Idempotency-Key");
    d->idempotency_key = key ? xstrdup(key) : NULL;
    make_from(d, request, json_get_string(request->body, "templateID"),
              json_array_size(json_object_get(request->body, "volumeMounts")) > 0);
}

static void starts_kernel(destination *d, api_request *request)
{
    const json_t *env = json_object_get(request->body, "env");
    d->wakes = destination_set_sandbox(d, json_get_string(env, "KERNEL_SANDBOX"));
    if (!d->wakes)
        make_from(d, request, json_get_string(env, "KERNEL_TEMPLATE"), false);
}

static void names_kernel(destination *d, api_request *request)
{
    d->wakes = d->needs_files = true;
    if (!destination_set_sandbox(d, http_query(request->http, "sandbox")))
        d->kernel_id = http_param(request->http, "id");
}

static void lists_kernels(destination *d, api_request *request)
{
    d->needs_files = destination_set_sandbox(d, http_query(request->http, "sandbox"));
    d->is_everywhere = !d->needs_files;
}

static void is_everywhere(destination *d, api_request *request)
{
    (void)request;
    d->is_everywhere = true;
}

static void prunes(destination *d, api_request *request)
{
    int64_t age_s = json_get_integer(request->body, "olderThanSeconds", -1);
    d->is_everywhere = true;
    if (age_s >= 0 && age_s <= SANDBOX_MAX_TIMEOUT_S)
        d->gathers_before_ms = MAX(clock_epoch_ms() - age_s * 1000, 0);
}

static void takes_quota(destination *d, api_request *request)
{
    scope *owner = request->sandbox ? sandbox_owner(request->sandbox) : request->scope;
    d->counted = residence_has_quotas(owner) ? owner : NULL;
}

static void imports(destination *d, api_request *request)
{
    d->is_new = true;
    takes_quota(d, request);
}

static void shows_teams(destination *d, api_request *request)
{
    const char *name = http_param(request->http, "team");
    d->counted = name ? scope_find_team(request->scope, name, NULL) : request->scope;
    d->counts_all = !name && is_method(request->http, "GET");
}

static void reads_others(destination *d, api_request *request)
{
    (void)request;
    d->reads_others = true;
}

static void uses_volume(destination *d, api_request *request)
{
    const char *given = http_param(request->http, "volume");
    const volume *v = volume_find(request->scope, given, NULL)
                          ?: volume_find_by_name(request->scope, given, NULL);
    if (!v)
        return;
    set_seat(d, volume_owner(v), SEAT_VOLUMES);
    d->volumes = json_pack("[{ss}]", "volume", volume_name(v));
}

static void builds(destination *d, api_request *request)
{
    set_seat(d, request->scope, SEAT_BUILDS);
    if (!is_method(request->http, "GET"))
        takes_quota(d, request);
}

/* It has no key, but ends with a token, which names the key that it is from. */
static void uploads(destination *d, api_request *request)
{
    const api *a = request->api;
    const char *token = http_param(request->http, "token");
    size_t start = strlen(token) - MIN(strlen(token), KEY_TOKEN_SIZE - 1);
    const team_key *k = key_named_by_token(a->keys, token + start) ?: key_of_operator(a->keys);
    set_seat(d, registry_scope(a->registry, key_team(k)), SEAT_BUILDS);
}

/* A pattern that ends with "*" stands for all that begin so. The first row that fits holds. */
static const struct {
    const char *method; /* NULL for any */
    const char *pattern;
    void (*read)(destination *d, api_request *request);
} rules[] = {
    {"POST", "/sandboxes", creates},
    {"POST", "/v2/sandboxes", creates},
    {"POST", "/imports", imports},
    {"POST", "/api/kernels", starts_kernel},
    {"GET", "/api/kernels", lists_kernels},
    {NULL, "/api/kernels/{id}*", names_kernel},
    {"GET", "/sandboxes/metrics", is_everywhere},
    {"GET", "/disk", is_everywhere},
    {"POST", "/disk/prune", prunes},
    {"POST", "/sandboxes/{sandbox}/pause", takes_quota},
    {"POST", "/sandboxes/{sandbox}/snapshots", takes_quota},
    {"POST", "/volumes", takes_quota},
    {"GET", "/teams/{team}/export", reads_others},
    {NULL, "/teams*", shows_teams},
    {"GET", "/usage", reads_others},
    {"GET", "/audit", reads_others},
    {NULL, "/volumecontent/*", uses_volume},
    {"GET", "/volumes/{volume}/export", uses_volume},
    {"POST", "/v3/templates", builds},
    {NULL, "/v2/templates/{id}/builds*", builds},
    {NULL, "/templates/{id}/builds*", builds},
    {"GET", "/template-builds", builds},
    {"GET", "/templates/{id}/files/*", builds},
    {NULL, "/templates/tags", builds},
    {"DELETE", "/templates/{id}", builds},
    {"PUT", "/template-uploads/*", uploads},
};

static bool fits(const char *rule, const char *pattern)
{
    size_t len = strcspn(rule, "*");
    return strncmp(rule, pattern, len) == 0 && (rule[len] || !pattern[len]);
}

destination destination_of_request(api_request *request)
{
    const api_route *route = request->route;
    destination d = {.caller = request->scope};
    if (request->sandbox) {
        destination_set_sandbox(&d, sandbox_id(request->sandbox));
        d.wakes = !http_subject(request->http);
        d.needs_files = route->takes_sleeper;
    }
    if (request->surface->locate)
        request->surface->locate(request, &d);
    if (route->access == ACCESS_SANDBOX)
        return d;
    for (size_t i = 0; i < ARRAY_LEN(rules); i++) {
        if ((!rules[i].method || strcmp(rules[i].method, route->method) == 0) &&
            fits(rules[i].pattern, route->pattern)) {
            rules[i].read(&d, request);
            break;
        }
    }
    return d;
}
