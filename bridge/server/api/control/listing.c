/* The list of sandboxes, with E2B's filters. */
#include "base/alloc.h"
#include "server/api/control/filter.h"
#include "server/api/control/page.h"
#include "server/api/control/view.h"
#include "server/sandboxes/cluster/residence.h"
#include "server/sandboxes/snapshot.h"

#include <sys/param.h>

/* A sandbox knows its origin by its full name, and the caller may have used an alias. */
static char *full_origin(const scope *sc, const char *name)
{
    const snapshot *snap = snapshot_find(sc, name);
    template *t = snap ? NULL : scope_open_template(sc, name, NULL);
    char *origin = xstrdup(snap ? snapshot_id(snap) : t ? template_name(t) : name);
    template_free(t);
    return origin;
}

static bool passes(const filter *f, const char *origin, const sandbox *s)
{
    const char *key;
    json_t *value;
    json_object_foreach (f->metadata, key, value) {
        if (!json_equal(value, json_object_get(sandbox_get_settings(s)->metadata, key)))
            return false;
    }
    return (f->states & 1U << sandbox_get_state(s)) &&
           sandbox_created_us(s) >= f->started_after_us &&
           (!origin || strcmp(origin, sandbox_origin(s)) == 0);
}

static void add_row(void *data, const sandbox *s)
{
    page *p = ((api_request *)data)->state;
    if (page_wants(p, sandbox_created_us(s)))
        json_array_append_new(p->rows, view_summary(s));
}

static void on_listed(void *data, const error *err)
{
    api_request *request = data;
    AUTO_FREE page *p = request->state;
    if (err)
        api_fail(request, err);
    else
        page_reply(p, request);
    json_decref(p->rows);
}

/* One row beyond the page tells whether there is another. */
static void list_cluster(api_request *request, const filter *f, const char *origin, page p)
{
    residence_filter wanted = {f->states,
                               f->metadata,
                               origin,
                               f->started_after_us,
                               INT64_MAX,
                               f->ascending,
                               p.limit + (p.limit < INT64_MAX)};
    if (p.after_us > 0 && f->ascending)
        wanted.first_us = MAX(wanted.first_us, p.after_us + (p.after_us < INT64_MAX));
    else if (p.after_us > 0)
        wanted.last_us = p.after_us - 1;
    request->state = memcpy(xalloc(sizeof p), &p, sizeof p);
    residence_list(request->scope, &wanted, add_row, on_listed, request);
}

static void list(api_request *request, unsigned default_states, int64_t default_limit)
{
    AUTO(filter_release) filter f = {0};
    page p;
    error err;
    if (!filter_parse(&f, http_queries(request->http), &err) ||
        !page_open(&p, request, default_limit, &err)) {
        api_fail(request, &err);
        return;
    }
    AUTO_FREE char *origin = f.origin ? full_origin(request->scope, f.origin) : NULL;
    f.states = f.states ?: default_states;
    p.ascending = f.ascending;
    if (request->api->router) {
        list_cluster(request, &f, origin, p);
        return;
    }
    sandbox *(*step)(const scope *, const sandbox *) = f.ascending ? scope_previous : scope_next;
    for (const sandbox *s = NULL; !p.has_more && (s = step(request->scope, s));) {
        if (passes(&f, origin, s) && page_wants(&p, sandbox_created_us(s)))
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
    list(request, ~0U, PAGE_DEFAULT_LIMIT);
}

static const api_route routes[] = {
    {"GET", "/sandboxes", .handler = list_running},
    {"GET", "/v2/sandboxes", .handler = list_all},
};

API_SURFACE(routes);
