/* Forks and snapshots. */
#include "server/api/control/options.h"
#include "server/api/control/page.h"
#include "server/api/control/view.h"
#include "server/builds/catalog.h"
#include "server/sandboxes/fork.h"
#include "server/sandboxes/snapshot.h"

static json_t *view_outcome(const api_request *request, const fork_outcome *outcome,
                            const json_t *not_kept)
{
    if (outcome->copy)
        return json_pack("{so so}", "sandbox", view_handle(request, outcome->copy), "notKept",
                         view_not_kept(not_kept));
    return json_pack("{s{si so}}", "error", "code", api_status(&outcome->failure), "message",
                     json_from_text(span_of(outcome->failure.message)));
}

static void on_forked(void *data, const fork_report *report, const error *err)
{
    api_request *request = data;
    if (err) {
        api_fail(request, err);
        return;
    }
    json_t *rows = json_array();
    for (size_t i = 0; i < report->count; i++)
        json_array_append_new(rows, view_outcome(request, &report->outcomes[i], report->not_kept));
    api_reply(request, 201, rows);
    api_audit(request, request->sandbox, NULL);
    for (size_t i = 0; i < report->count; i++) {
        if (report->outcomes[i].copy)
            api_audit(request, report->outcomes[i].copy, sandbox_id(request->sandbox));
    }
}

static void make_forks(api_request *request)
{
    int64_t timeout_s;
    int64_t count = 1;
    bool fresh_seeds = false;
    error err;
    if (api_check_fields(request->body, (const char *[]){"timeout", "count", "freshSeeds", NULL},
                         &err) &&
        options_timeout(request->body, &timeout_s, &err) &&
        json_field_integer(request->body, "count", 1, FORK_MAX_COUNT, &count, &err) &&
        json_field_bool(request->body, "freshSeeds", &fresh_seeds, &err))
        fork_sandbox(request->sandbox, (fork_order){(size_t)count, timeout_s, fresh_seeds},
                     on_forked, request);
    else
        api_fail(request, &err);
}

static void show_lineage(api_request *request)
{
    enum { MAX_LISTED = 100 };
    json_t *ancestors = json_array();
    for (const sandbox *s = request->sandbox;
         json_array_size(ancestors) < MAX_LISTED &&
         (s = scope_find(request->scope, sandbox_get_settings(s)->parent_id, NULL));)
        json_array_insert_new(ancestors, 0, view_summary(s));
    json_t *forks = json_array();
    json_int_t count = 0;
    for (const sandbox *s = NULL; (s = scope_next(request->scope, s));) {
        if (strcmp(sandbox_get_settings(s)->parent_id, sandbox_id(request->sandbox)) == 0 &&
            ++count <= MAX_LISTED)
            json_array_append_new(forks, view_summary(s));
    }
    api_reply(request, 200,
              json_pack("{so so sI}", "ancestors", ancestors, "forks", forks, "forkCount", count));
}

static json_t *view_snapshot(const snapshot *snap)
{
    return json_pack("{ss s[s*] ss so}", "snapshotID", snapshot_id(snap), "names",
                     snapshot_is_named(snap) ? snapshot_id(snap) : NULL, "sandboxID",
                     snapshot_sandbox_id(snap), "createdAt", view_time(snapshot_created_us(snap)));
}

static void on_taken(void *data, json_t *result, const error *err)
{
    api_request *request = data;
    if (err) {
        api_fail(request, err);
        return;
    }
    json_t *view = view_snapshot(snapshot_find(request->scope, json_get_string(result, "id")));
    json_object_set_new(view, "notKept", view_not_kept(json_object_get(result, "not_kept")));
    api_reply(request, 201, view);
    api_audit(request, request->sandbox, json_get_string(result, "id"));
}

static void take_snapshot(api_request *request)
{
    const char *name = NULL;
    bool keeps_memory = true;
    error err;
    if (api_check_fields(request->body, (const char *[]){"name", "memory", NULL}, &err) &&
        json_field_string(request->body, "name", &name, &err) &&
        json_field_bool(request->body, "memory", &keeps_memory, &err))
        snapshot_take(request->sandbox, (snapshot_order){name, .files_only = !keeps_memory},
                      on_taken, request);
    else
        api_fail(request, &err);
}

/* A name without a tag stands for all its tags. */
static bool has_name(const snapshot *snap, const char *name)
{
    span id = span_of(snapshot_id(snap));
    return span_is(id, name) || (span_starts_with(id, name) && id.data[strlen(name)] == ':');
}

static void list_snapshots(api_request *request)
{
    const char *source = http_query(request->http, "sandboxID");
    const char *name = http_query(request->http, "name");
    bool with_templates = false;
    page p;
    error err;
    if (!api_query_bool(request, "templates", &with_templates, &err) ||
        !page_open(&p, request, PAGE_DEFAULT_LIMIT, &err)) {
        api_fail(request, &err);
        return;
    }
    const scope *sc = request->scope;
    for (const snapshot *snap = NULL; !p.has_more && (snap = snapshot_next(sc, snap));) {
        if (!catalog_is_step(snapshot_get_settings(snap)) &&
            (with_templates || !catalog_build_id(snap)) &&
            (!source || strcmp(source, snapshot_sandbox_id(snap)) == 0) &&
            (!name || has_name(snap, name)) && page_wants(&p, snapshot_created_us(snap)))
            json_array_append_new(p.rows, view_snapshot(snap));
    }
    page_reply(&p, request);
}

static const api_route routes[] = {
    {"POST", "/sandboxes/{sandbox}/fork", .handler = make_forks},
    {"GET", "/sandboxes/{sandbox}/lineage", .handler = show_lineage},
    {"POST", "/sandboxes/{sandbox}/snapshots", .handler = take_snapshot},
    {"GET", "/snapshots", .handler = list_snapshots},
};

API_SURFACE(routes);
