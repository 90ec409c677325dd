/* Streams an archive in. A worker reads its manifest, the loop checks that, and a worker
 * goes on. */
#include "base/alloc.h"
#include "base/worker.h"
#include "server/api/control/archive_stream.h"
#include "server/api/control/manifest.h"
#include "server/api/control/view.h"

typedef struct {
    api_request *request;
    import_choices choices;
    archive_stream stream;
    bool has_whole_body;
    json_t *manifest;
    import_order order;
} upload;

static void upload_free(void *data)
{
    upload *u = data;
    export_reader_release(&u->order.reader);
    manifest_release_order(&u->order);
    json_decref(u->manifest);
    free(u);
}

static json_t *view_result(const upload *u, const char *id, error *err)
{
    if (json_object_get(u->manifest, "volume"))
        return json_pack("{ss s[]}", "volumeID", id, "notKept");
    if (u->order.snapshot.id)
        return json_pack("{ss s[]}", "snapshotID", id, "notKept");
    sandbox *s = scope_find(u->request->scope, id, err);
    u->request->sandbox = s ? sandbox_ref(s) : NULL;
    json_t *view = s ? view_handle(u->request, s) : NULL;
    if (view)
        json_object_set_new(view, "notKept", manifest_not_kept(u->manifest, s));
    return view;
}

static void on_imported(void *data, json_t *result, const error *err)
{
    upload *u = data;
    archive_stream_close_far(u->request, &u->stream);
    byte_stream_free(TAKE(u->stream.near));
    error why;
    json_t *view = err ? NULL : view_result(u, json_get_string(result, "id"), &why);
    if (view)
        api_reply(u->request, 201, view);
    else
        api_fail(u->request, err ?: &why);
}

static void on_volume_imported(void *data, const volume *v, const error *err)
{
    AUTO_JSON json_t *result = v ? json_pack("{ss}", "id", volume_id(v)) : NULL;
    on_imported(data, result, err);
}

static bool read_manifest_on_worker(void *data, error *err)
{
    upload *u = data;
    return (u->manifest = export_read_manifest(u->order.reader, err));
}

static void on_manifest(void *data, const error *err)
{
    upload *u = data;
    error why;
    /* A restore gives each thing back to its team. */
    const char *owner = u->choices.keeps_identity ? json_get_string(u->manifest, "team") : NULL;
    scope *sc = u->request->scope;
    if (owner && team_is_operator(scope_team(sc)) && !(sc = scope_find_team(sc, owner, &why))) {
        on_imported(u, NULL, &why);
        return;
    }
    u->order.is_restore = u->choices.keeps_identity;
    volume_order order = {.reader = u->order.reader};
    bool is_volume = json_object_get(u->manifest, "volume");
    if (is_volume && manifest_read_volume(u->manifest, &u->choices, &order, &why))
        volume_import(sc, &order, on_volume_imported, u);
    else if (!err && !is_volume && manifest_read(sc, u->manifest, &u->choices, &u->order, &why))
        import_archive(sc, &u->order, on_imported, u);
    else
        on_imported(u, NULL, err ?: &why);
}

/* The worker then finds that the archive has ended. */
static void close_stream(void *data)
{
    upload *u = data;
    byte_stream_free(TAKE(u->stream.near));
}

static void on_body(void *data, span bytes)
{
    upload *u = data;
    byte_stream_write(u->stream.near, bytes);
    if (byte_stream_pending(u->stream.near) > 0)
        http_body_pause(u->request->http);
}

static void on_body_end(void *data)
{
    upload *u = data;
    u->has_whole_body = true;
    if (byte_stream_pending(u->stream.near) == 0)
        close_stream(u);
}

static void on_drain(void *data)
{
    upload *u = data;
    if (u->has_whole_body)
        close_stream(u);
    else
        http_body_resume(u->request->http);
}

static void post_archive(api_request *request)
{
    /* The worker writes nothing, and its end outlasts this one. */
    static const byte_stream_handlers handlers = {.on_drain = on_drain};
    static const http_events events = {on_body, on_body_end, .on_disconnect = close_stream};
    upload *u = xalloc(sizeof *u);
    *u = (upload){request, .choices.template_name = http_query(request->http, "templateID")};
    request->state = u;
    request->release_state = upload_free;
    error err;
    if (!archive_stream_read_identity(request, &u->choices.keeps_identity, &err) ||
        !api_query_integer(request, "diskSizeMB", 1, INT32_MAX, &u->choices.disk_mb, &err) ||
        !archive_stream_open(request, &u->stream, &handlers, u, &err)) {
        api_fail(request, &err);
        return;
    }
    u->order.reader = export_reader_new(u->stream.far);
    http_watch(request->http, &events, u);
    http_body_resume(request->http);
    worker_run(request->api->loop, read_manifest_on_worker, on_manifest, u);
}

static const api_route routes[] = {
    {"POST", "/imports", .handler = post_archive, .body = BODY_STREAM},
};

API_SURFACE(routes);
