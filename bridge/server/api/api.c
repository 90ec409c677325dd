#include "server/api/api.h"

#include "base/alloc.h"
#include "base/log.h"
#include "base/number.h"
#include "server/sandboxes/lifecycle.h"

#include <float.h>
#include <inttypes.h>
#include <stdarg.h>

int api_status(const error *err)
{
    static const int statuses[ERR_CODE_COUNT] = {
        [ERR_NONE] = 500,      [ERR_INTERNAL] = 500,    [ERR_INVALID] = 400,
        [ERR_NOT_FOUND] = 404, [ERR_CONFLICT] = 409,    [ERR_UNAUTHENTICATED] = 401,
        [ERR_DENIED] = 403,    [ERR_BUSY] = 429,        [ERR_TOO_LARGE] = 413,
        [ERR_NO_SPACE] = 507,  [ERR_UNSUPPORTED] = 501, [ERR_UNAVAILABLE] = 502,
        [ERR_TIMEOUT] = 504,   [ERR_OUTAGE] = 503,
    };
    return statuses[err->code];
}

void api_fail(api_request *request, const error *err)
{
    int status = api_status(err);
    if (status == 500 || status == 504 || status == 507)
        log_error("request_failed", "route", request->route->pattern, "sandbox",
                  request->sandbox ? sandbox_id(request->sandbox) : "", "cause", err->message);
    /* E2B's SDKs would try these again, to no purpose. */
    if (status == 502 || status == 504)
        http_add_header(request->http, "Should-Retry", "false");
    if (status == 503)
        http_add_header(request->http, "Retry-After", "1");
    if (request->surface->refuse)
        request->surface->refuse(request->http, status, err);
    else
        http_reply_error(request->http, status, "%s", err->message);
}

void api_refuse(api_request *request, error_code code, const char *format, ...)
{
    error err = {.code = code};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err.message, sizeof err.message, format, arguments);
    va_end(arguments);
    api_fail(request, &err);
}

void api_reply(api_request *request, int status, json_t *value)
{
    http_reply_json(request->http, status, value);
    json_decref(value);
}

void api_reply_figures(api_request *request, json_t *value)
{
    AUTO_FREE char *text = json_dumps(value, JSON_COMPACT | JSON_REAL_PRECISION(DBL_DIG));
    http_reply(request->http, 200, "application/json", span_of(text));
    json_decref(value);
}

void api_reply_when_done(void *request, json_t *result, const error *err)
{
    (void)result;
    if (err)
        api_fail(request, err);
    else
        http_reply_empty(((api_request *)request)->http, 204);
}

static void on_awake(void *data, json_t *result, const error *err)
{
    (void)result;
    api_request *request = data;
    if (err)
        api_fail(request, err);
    else
        request->after_wake(request);
}

void api_wake(api_request *request, void (*then)(api_request *request))
{
    request->after_wake = then;
    lifecycle_ensure_running(request->sandbox, on_awake, request);
}

bool api_require_running(api_request *request)
{
    sandbox_state state = sandbox_get_state(request->sandbox);
    if (state != SANDBOX_RUNNING)
        api_refuse(request, ERR_CONFLICT, "the sandbox is %s", sandbox_state_name(state));
    return state == SANDBOX_RUNNING;
}

static void release_json(void *value)
{
    json_decref(value);
}

void api_keep_json(api_request *request, json_t *value)
{
    request->state = value;
    request->release_state = release_json;
}

static void release_buffer(void *b)
{
    buffer_release(b);
    free(b);
}

void api_keep_new_buffer(api_request *request)
{
    request->state = xalloc(sizeof(buffer));
    request->release_state = release_buffer;
}

json_t *api_token(const api_request *request, const char *secret)
{
    char token[KEY_TOKEN_SIZE];
    return json_string(key_token(request->key, secret, token));
}

static bool is_empty(const json_t *value)
{
    return json_is_null(value) || (json_is_string(value) && json_string_length(value) == 0) ||
           (json_is_array(value) && json_array_size(value) == 0) ||
           (json_is_object(value) && json_object_size(value) == 0);
}

bool api_check_fields(const json_t *object, const char *const *known, error *err)
{
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)object, name, value) {
        const char *const *match = known;
        while (*match && strcmp(*match, name) != 0)
            match++;
        if (!*match && !is_empty(value))
            return error_set(err, ERR_UNSUPPORTED, "the option %.100s is not supported", name);
    }
    return true;
}

bool api_query_integer(const api_request *request, const char *name, int64_t min, int64_t max,
                       int64_t *out, error *err)
{
    const char *text = http_query(request->http, name);
    if (text && !number_parse(text, min, max, out))
        return error_set(err, ERR_INVALID, "%s must be a whole number from %" PRId64 " to %" PRId64,
                         name, min, max);
    return true;
}

bool api_query_bool(const api_request *request, const char *name, bool *out, error *err)
{
    const char *text = http_query(request->http, name);
    if (!text)
        return true;
    *out = strcmp(text, "true") == 0;
    return *out || strcmp(text, "false") == 0 ||
           error_set(err, ERR_INVALID, "%s must be true or false", name);
}

char *api_base_url(const api_request *request)
{
    const char *host = http_header(request->http, "Host");
    bool uses_tls = http_header_has(request->http, "X-Forwarded-Proto", "https");
    return host ? xasprintf("%s://%s", uses_tls ? "https" : "http", host)
                : xstrdup(request->api->url);
}
