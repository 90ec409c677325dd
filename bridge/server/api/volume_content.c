/* The files of a volume. Each request is relayed to the program of protocol/volume.h. */
#include "base/alloc.h"
#include "isolation/identity.h"
#include "protocol/volume.h"
#include "server/api/init_reply.h"
#include "server/sandboxes/volume.h"

#include <strings.h>
#include <sys/stat.h>

enum { RETRY_MS = 20, MAX_WAIT_MS = 30 * 1000 };

typedef struct {
    uv_timer_t timer;
    uint64_t deadline_ms;
} retry;

typedef struct {
    const char *name;
    relay_style style;
} operation;

static const struct {
    const char *name;
    int64_t max;
} numbers[] = {
    {"uid", IDENTITY_HELPER_ID - 1},
    {"gid", IDENTITY_HELPER_ID - 1},
    {"mode", ALLPERMS},
    {"depth", UINT32_MAX},
};

/* PATCH has its numbers in the body, and the others in the query. */
static bool read_options(const api_request *request, json_t *call, error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(numbers); i++) {
        int64_t value = -1;
        if (!api_query_integer(request, numbers[i].name, 0, numbers[i].max, &value, err) ||
            !json_field_integer(request->body, numbers[i].name, 0, numbers[i].max, &value, err))
            return false;
        if (value >= 0)
            json_object_set_new(call, numbers[i].name, json_integer(value));
    }
    bool is_forced = false;
    if (!api_check_fields(request->body, (const char *[]){"uid", "gid", "mode", NULL}, err) ||
        !api_query_bool(request, "force", &is_forced, err))
        return false;
    json_object_set_new(call, "force", json_boolean(is_forced));
    const char *encoding = http_header(request->http, "Content-Encoding");
    if (encoding && strcasecmp(encoding, "identity") != 0)
        return error_set(err, ERR_INVALID, "a volume takes no Content-Encoding");
    return http_query(request->http, "path") ||
           error_set(err, ERR_INVALID, "give the file's path as ?path=");
}

static void start(api_request *request);

static void on_retry(uv_timer_t *timer)
{
    start(timer->data);
}

static void free_retry(uv_handle_t *timer)
{
    free(timer);
}

static void close_retry(void *state)
{
    uv_close(state, free_retry);
}

/* A volume's channel holds a few hundred calls, and a burst of uploads can have more. */
static bool retry_later(api_request *request)
{
    uv_loop_t *loop = request->api->loop;
    retry *r = request->state;
    if (!r) {
        request->state = r = xalloc(sizeof *r);
        request->release_state = close_retry;
        uv_timer_init(loop, &r->timer);
        r->timer.data = request;
        r->deadline_ms = uv_now(loop) + MAX_WAIT_MS;
    }
    return uv_now(loop) < r->deadline_ms && uv_timer_start(&r->timer, on_retry, RETRY_MS, 0) == 0;
}

static void start(api_request *request)
{
    const operation *op = request->route->detail;
    AUTO_JSON json_t *call = json_pack("{ss}", "op", op->name);
    error err;
    volume *v = volume_find(request->scope, http_param(request->http, "volume"), &err);
    int socket = v && read_options(request, call, &err) ? volume_connect(v, &err) : -1;
    if (socket < 0) {
        if (err.code != ERR_BUSY || !retry_later(request))
            api_fail(request, &err);
        return;
    }
    /* The slash keeps "~" an ordinary name. */
    AUTO_FREE char *path = xasprintf("/%s", http_query(request->http, "path"));
    relay *r = relay_start_on(request, &op->style, TAKE(call),
                              peer_new(request->api->loop, socket, NULL, NULL));
    peer_send(relay_peer(r), FRAME_DATA, span_of(path));
}

/* Here E2B's code is text. */
static void refuse(http_request *http, int status, const error *why)
{
    AUTO_JSON json_t *body = json_pack("{so so}", "code", json_sprintf("%d", status), "message",
                                       json_from_text(span_of(why->message)));
    http_reply_json(http, status, body);
}

#define LIKE_INIT .service = SANDBOX_INIT, .timeout_ms = INIT_CALL_TIMEOUT_MS

static const operation describe = {VOLUME_STAT, {LIKE_INIT}};
static const operation update = {VOLUME_UPDATE, {LIKE_INIT}};
static const operation remove_path = {VOLUME_REMOVE, {LIKE_INIT, .status = 204}};
static const operation list = {VOLUME_LIST, {LIKE_INIT, .on_end = init_reply_finish}};
static const operation make_dir = {VOLUME_MAKE_DIR, {LIKE_INIT, .status = 201}};
static const operation download = {
    VOLUME_DOWNLOAD,
    {LIKE_INIT, .content_type = "application/octet-stream", .on_json = init_reply_begin_download}};
static const operation upload = {VOLUME_UPLOAD, {LIKE_INIT, .status = 201, .sends_body = true}};

static const api_route routes[] = {
    {"GET", "/volumecontent/{volume}/path", start, ACCESS_VOLUME, .detail = &describe},
    {"PATCH", "/volumecontent/{volume}/path", start, ACCESS_VOLUME, .detail = &update},
    {"DELETE", "/volumecontent/{volume}/path", start, ACCESS_VOLUME, .detail = &remove_path},
    {"GET", "/volumecontent/{volume}/dir", start, ACCESS_VOLUME, .detail = &list},
    {"POST", "/volumecontent/{volume}/dir", start, ACCESS_VOLUME, .detail = &make_dir},
    {"GET", "/volumecontent/{volume}/file", start, ACCESS_VOLUME, .detail = &download},
    {"PUT", "/volumecontent/{volume}/file", start, ACCESS_VOLUME, BODY_STREAM, .detail = &upload},
};

API_SURFACE(routes, .refuse = refuse);
