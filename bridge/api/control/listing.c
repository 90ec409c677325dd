/* The list of sandboxes, with E2B's filters. */
#include "api/control/page.h"
#include "api/control/view.h"
#include "base/alloc.h"
#include "sandbox/snapshot.h"

#include <curl/curl.h>
#include <math.h>
#include <time.h>

enum { DEFAULT_PAGE_LEN = 100 };

typedef struct {
    unsigned states; /* a bit for each sandbox_state */
    json_t *metadata;
    char *origin;
    int64_t started_after_us;
    bool ascending;
} filter;

static void filter_release(filter *f)
{
    json_decref(f->metadata);
    free(f->origin);
}

static bool add_states(filter *f, const char *list, error *err)
{
    AUTO_FREE char *copy = xstrdup(list);
    for (char *rest = copy, *name; (name = strsep(&rest, ","));) {
        if (strcmp(name, "running") == 0)
            f->states |= 1 << SANDBOX_RUNNING;
        else if (strcmp(name, "paused") == 0)
            f->states |= 1 << SANDBOX_PAUSED | 1 << SANDBOX_HIBERNATED;
        else if (strcmp(name, "hibernated") == 0)
            f->states |= 1 << SANDBOX_HIBERNATED;
        else
            return error_set(err, ERR_INVALID, "state must be running, paused or hibernated");
    }
    return true;
}

/* The SDKs percent-encode each key and value, and then encode the pairs as a form. */
static char *decode_twice(char *text)
{
    for (char *plus = text; (plus = strchr(plus, '+'));)
        *plus = ' ';
    AUTO_FREE char *once = curl_easy_unescape(NULL, text, 0, NULL);
    return curl_easy_unescape(NULL, once, 0, NULL);
}

static bool add_metadata(filter *f, const char *form, error *err)
{
    AUTO_FREE char *copy = xstrdup(form);
    for (char *rest = *copy ? copy : NULL, *pair; (pair = strsep(&rest, "&"));) {
        AUTO_FREE char *key = decode_twice(strsep(&pair, "="));
        AUTO_FREE char *value = pair ? decode_twice(pair) : NULL;
        if (!value || json_object_set_new(f->metadata, key, json_string(value)) < 0)
            return error_set(err, ERR_INVALID, "metadata must be KEY=VALUE&..., in UTF-8");
    }
    return true;
}

static bool set_started_after(filter *f, const char *text, error *err)
{
    struct tm fields = {0};
    char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &fields);
    double fraction = rest && *rest == '.' ? strtod(rest, &rest) : 0;
    rest = rest && fraction < 1 ? strptime(rest, "%z", &fields) : NULL;
    if (!rest || *rest)
        return error_set(err, ERR_INVALID, "startedAfter must be like 2026-01-31T12:00:00Z");
    int64_t offset_s = fields.tm_gmtoff;
    f->started_after_us = (timegm(&fields) - offset_s) * 1000000 + llround(fraction * 1e6);
    return true;
}

/* A sandbox knows its origin by its full name, and the caller may have used an alias. */
static char *full_origin(const registry *r, const char *name)
{
    const snapshot *snap = snapshot_find(r, name);
    template *t = snap ? NULL : template_open(name, NULL);
    char *origin = xstrdup(snap ? snapshot_id(snap) : t ? template_name(t) : name);
    template_free(t);
    return origin;
}

static bool add_to_filter(filter *f, const api *a, const http_field *query, error *err)
{
    span name = span_of(query->name);
    if (span_is(name, "state"))
        return add_states(f, query->value, err);
    if (span_is(name, "metadata"))
        return add_metadata(f, query->value, err);
    if (span_is(name, "startedAfter"))
        return set_started_after(f, query->value, err);
    if (span_is(name, "order")) {
        f->ascending = strcmp(query->value, "asc") == 0;
        return f->ascending || strcmp(query->value, "desc") == 0 ||
               error_set(err, ERR_INVALID, "order must be asc or desc");
    }
    if (span_is(name, "template")) {
        free(f->origin);
        f->origin = full_origin(a->sandboxes, query->value);
        return true;
    }
    return span_is(name, "limit") || span_is(name, "nextToken") ||
           error_set(err, ERR_UNSUPPORTED, "the filter %.100s is not supported", query->name);
}

static bool passes(const filter *f, const sandbox *s)
{
    const char *key;
    json_t *value;
    json_object_foreach (f->metadata, key, value) {
        if (!json_equal(value, json_object_get(sandbox_get_settings(s)->metadata, key)))
            return false;
    }
    return (f->states & 1U << sandbox_get_state(s)) &&
           sandbox_created_us(s) >= f->started_after_us &&
           (!f->origin || strcmp(f->origin, sandbox_origin(s)) == 0);
}

static void list(api_request *request, unsigned default_states, int64_t default_limit)
{
    AUTO(filter_release) filter f = {.metadata = json_object()};
    error err;
    bool ok = true;
    for (const http_field *query = http_queries(request->http); ok && query->name; query++)
        ok = add_to_filter(&f, request->api, query, &err);
    page p;
    if (!ok || !page_open(&p, request, default_limit, &err)) {
        api_fail(request, &err);
        return;
    }
    f.states = f.states ?: default_states;
    p.ascending = f.ascending;
    sandbox *(*step)(const registry *, const sandbox *) =
        f.ascending ? registry_previous : registry_next;
    for (const sandbox *s = NULL; !p.has_more && (s = step(request->api->sandboxes, s));) {
        if (passes(&f, s) && page_wants(&p, sandbox_created_us(s)))
            json_array_append_new(p.rows, view_summary(s));
    }
    page_reply(&p, request);
}

static void list_running(api_request *request)
{
    list(request, 1 << SANDBOX_RUNNING, INT64_MAX);
}

static void list_all(api_request *request)
{
    list(request, ~0U, DEFAULT_PAGE_LEN);
}

static const api_route routes[] = {
    {"GET", "/sandboxes", .handler = list_running},
    {"GET", "/v2/sandboxes", .handler = list_all},
};

API_SURFACE(routes);
