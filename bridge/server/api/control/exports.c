/* Streams a sandbox, a snapshot or a volume out as an archive. */
#include "base/alloc.h"
#include "base/log.h"
#include "server/api/control/archive_stream.h"
#include "server/api/control/manifest.h"
#include "server/sandboxes/export.h"

typedef struct {
    api_request *request;
    const snapshot *snapshot; /* NULL for the request's sandbox */
    bool with_identity;
    archive_stream stream;
    error failure;
} download;

/* Once both ends of the stream are closed. After the reply has begun, only breaking it off can tell
 * the caller of a failure. */
static void finish_if_done(download *d)
{
    http_request *http = d->request->http;
    if (d->stream.near || d->stream.far >= 0)
        return;
    if (d->failure.code == ERR_NONE) {
        http_stream_end(http);
    } else if (http_status(http) == 0) {
        api_fail(d->request, &d->failure);
    } else {
        log_warning("export_broken_off", "cause", d->failure.message);
        http_abort(http);
    }
}

static void on_bytes(void *data, span bytes)
{
    download *d = data;
    http_request *http = d->request->http;
    if (http_status(http) == 0)
        http_stream_begin(http, 200, EXPORT_CONTENT_TYPE, HTTP_UNKNOWN_LENGTH);
    http_stream_write(http, bytes);
    if (http_stream_full(http))
        byte_stream_pause(d->stream.near);
}

static void on_drain(void *data)
{
    download *d = data;
    if (d->stream.near)
        byte_stream_resume(d->stream.near);
}

static void on_end(void *data)
{
    download *d = data;
    byte_stream_free(TAKE(d->stream.near));
    finish_if_done(d);
}

static void on_disconnect(void *data)
{
    download *d = data;
    error_format(&d->failure, ERR_UNAVAILABLE, "the caller has gone");
    on_end(d);
}

static void on_written(void *data, const error *err)
{
    download *d = data;
    if (err && d->failure.code == ERR_NONE)
        d->failure = *err;
    archive_stream_close_far(d->request, &d->stream);
    finish_if_done(d);
}

static json_t *with_owner(json_t *manifest, const download *d, const scope *owner)
{
    const char *name = team_stored_name(scope_team(owner));
    if (name && d->with_identity)
        json_object_set_new(manifest, "team", json_string(name));
    return manifest;
}

static json_t *describe(void *data, const sandbox_settings *settings, const template *t,
                        const json_t *not_kept)
{
    const download *d = data;
    json_t *manifest = manifest_new(settings, t, not_kept);
    if (d->snapshot)
        manifest_add_snapshot(manifest, d->snapshot);
    else
        manifest_add_sandbox(manifest, d->request->sandbox, d->with_identity);
    return with_owner(manifest, d,
                      d->snapshot ? snapshot_owner(d->snapshot)
                                  : sandbox_owner(d->request->sandbox));
}

static void start(api_request *request, snapshot *snap, const volume *v)
{
    static const byte_stream_handlers handlers = {.on_data = on_bytes, .on_end = on_end};
    static const http_events events = {.on_drain = on_drain, .on_disconnect = on_disconnect};
    download *d = xalloc(sizeof *d);
    *d = (download){.request = request, .snapshot = snap};
    request->state = d;
    request->release_state = free;
    bool keeps_memory = true;
    error err;
    if (!archive_stream_read_identity(request, &d->with_identity, &err) ||
        !api_query_bool(request, "memory", &keeps_memory, &err) ||
        !archive_stream_open(request, &d->stream, &handlers, d, &err)) {
        api_fail(request, &err);
        return;
    }
    http_watch(request->http, &events, d);
    export_order order = {d->stream.far, !keeps_memory, describe, on_written, d};
    if (v)
        export_volume(request->scope, v,
                      with_owner(manifest_new_for_volume(v, d->with_identity), d, volume_owner(v)),
                      order);
    else if (snap)
        export_snapshot(snap, order);
    else
        export_sandbox(request->sandbox, order);
}

static void get_sandbox(api_request *request)
{
    start(request, NULL, NULL);
}

static void get_snapshot(api_request *request)
{
    const char *id = http_param(request->http, "id");
    snapshot *snap = snapshot_find(request->scope, id);
    if (snap)
        start(request, snap, NULL);
    else
        api_refuse(request, ERR_NOT_FOUND, "snapshot %.200s was not found", id);
}

static void get_volume(api_request *request)
{
    const scope *sc = request->scope;
    const char *given = http_param(request->http, "volume");
    error err;
    const volume *v = volume_find(sc, given, NULL) ?: volume_find_by_name(sc, given, &err);
    if (v)
        start(request, NULL, v);
    else
        api_fail(request, &err);
}

static const api_route routes[] = {
    {"GET", "/sandboxes/{sandbox}/export", .handler = get_sandbox},
    {"GET", "/snapshots/{id}/export", .handler = get_snapshot},
    {"GET", "/volumes/{volume}/export", .handler = get_volume},
};

API_SURFACE(routes);
