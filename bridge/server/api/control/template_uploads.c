/* The files for a build's COPY steps. E2B's SDKs send no key with them, so the URL is
 * the secret. */
#include "base/alloc.h"
#include "base/number.h"
#include "base/worker.h"
#include "server/api/admission.h"
#include "server/api/auth.h"
#include "server/builds/build.h"

#define UPLOAD_ROUTE "/template-uploads/"

enum { GATHERED_LEN = MIB };

static void offer_upload(api_request *request)
{
    http_request *http = request->http;
    build_list *builds = request->api->builds;
    error err;
    const upload *u = NULL;
    if (build_next(builds, request->scope, http_param(http, "id"), NULL))
        u = upload_reserve(build_list_uploads(builds), request->scope, http_param(http, "hash"),
                           &err);
    else
        error_format(&err, ERR_NOT_FOUND, "no build of %.200s was found", http_param(http, "id"));
    if (!u) {
        api_fail(request, &err);
        return;
    }
    AUTO_FREE char *origin = api_base_url(request);
    AUTO_JSON json_t *token = api_token(request, upload_secret(u));
    AUTO_FREE char *url =
        xasprintf("%s" UPLOAD_ROUTE "%s%s", origin, upload_id(u), json_string_value(token));
    api_reply(request, 201,
              json_pack("{sb so}", "present", upload_path(u) != NULL, "url",
                        json_from_text(span_of(url))));
}

typedef struct {
    api_request *request;
    upload_draft *draft;
    buffer gathered;
    buffer writing; /* a worker's, while it is not empty */
    bool has_whole_body;
    error failure;
} reception;

static bool write_on_worker(void *data, error *err)
{
    reception *r = data;
    return upload_draft_write(r->draft, buffer_span(&r->writing), err);
}

static void on_written(void *data, const error *err);

static void go_on(reception *r)
{
    http_request *http = r->request->http;
    bool has_failed = r->failure.code != ERR_NONE;
    if (r->gathered.len >= GATHERED_LEN)
        http_body_pause(http);
    if (r->writing.len > 0)
        return;
    if (has_failed || (r->has_whole_body && r->gathered.len == 0)) {
        upload_draft_end(r->draft, !has_failed);
        if (has_failed)
            api_fail(r->request, &r->failure);
        else
            http_reply_empty(http, 200);
        buffer_release(&r->gathered);
        free(r);
    } else if (r->has_whole_body || r->gathered.len >= GATHERED_LEN) {
        r->writing = TAKE_VALUE(r->gathered, (buffer){0});
        worker_run(http_loop(http), write_on_worker, on_written, r);
        if (!r->has_whole_body)
            http_body_resume(http);
    }
}

static void on_written(void *data, const error *err)
{
    reception *r = data;
    buffer_release(&r->writing);
    if (err)
        r->failure = *err;
    go_on(r);
}

static void on_body(void *data, span bytes)
{
    reception *r = data;
    buffer_add(&r->gathered, bytes);
    go_on(r);
}

static void on_body_end(void *data)
{
    reception *r = data;
    r->has_whole_body = true;
    go_on(r);
}

static void on_disconnect(void *data)
{
    reception *r = data;
    error_format(&r->failure, ERR_INVALID, "the upload broke off");
    go_on(r);
}

static upload_draft *open_draft(api_request *request, error *err)
{
    http_request *http = request->http;
    const char *token = http_param(http, "token");
    upload *u = upload_find_by_id(build_list_uploads(request->api->builds), token);
    int64_t len;
    if (!u || !auth_accept_token(request, token + strlen(upload_id(u)), upload_secret(u),
                                 upload_owner(u)))
        error_format(err, ERR_UNAUTHENTICATED, "this upload's URL is wrong, or has expired");
    else if (http_header(http, "Transfer-Encoding") ||
             !number_parse(http_header(http, "Content-Length") ?: "", 0, INT64_MAX, &len))
        error_format(err, ERR_INVALID, "an upload needs a Content-Length");
    else if (admission_enter(request, err))
        return upload_draft_new(u, (uint64_t)len, err);
    return NULL;
}

static void receive_upload(api_request *request)
{
    static const http_events events = {on_body, on_body_end, .on_disconnect = on_disconnect};
    error err;
    upload_draft *draft = open_draft(request, &err);
    if (!draft) {
        api_fail(request, &err);
        return;
    }
    reception *r = xalloc(sizeof *r);
    *r = (reception){request, .draft = draft};
    http_watch(request->http, &events, r);
    http_body_resume(request->http);
}

static const api_route routes[] = {
    {"GET", "/templates/{id}/files/{hash}", .handler = offer_upload},
    {"PUT", UPLOAD_ROUTE "{token}", receive_upload, ACCESS_PUBLIC, .body = BODY_STREAM},
};

API_SURFACE(routes);
