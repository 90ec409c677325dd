#include "server/api/dispatch.h"

#include "base/alloc.h"
#include "base/log.h"
#include "server/api/admission.h"
#include "server/api/auditing.h"
#include "server/api/auth.h"
#include "server/api/cluster/router.h"
#include "server/api/ports.h"
#include "server/api/unsupported.h"
#include "server/sandboxes/lifecycle.h"

#include <limits.h>

/* The linker marks the ends of the section that API_SURFACE fills. */
extern const api_surface *const first_surface[] __asm__("__start_api_surfaces");
extern const api_surface *const surfaces_end[] __asm__("__stop_api_surfaces");

static void release_request(void *data)
{
    api_request *request = data;
    admission_leave(request);
    auditing_note_end(request);
    if (request->release_state)
        request->release_state(request->state);
    size_t class = (size_t)http_status(request->http) / 100;
    if (class < ARRAY_LEN(request->api->replies_by_class))
        request->api->replies_by_class[class]++;
    json_decref(request->body);
    sandbox_unref(request->sandbox);
    free(request);
}

static int count_parameters(const char *pattern)
{
    int count = 0;
    for (; *pattern; pattern++)
        count += *pattern == '{';
    return count;
}

/* With a NULL method, a row of any method will do. */
static bool find_route(api_request *request, const char *method)
{
    int fewest = INT_MAX;
    for (const api_surface *const *surface = first_surface; surface < surfaces_end; surface++) {
        for (size_t i = 0; i < (*surface)->count && fewest > 0; i++) {
            const api_route *route = &(*surface)->routes[i];
            if ((method && strcmp(route->method, method) != 0) ||
                !http_match(request->http, route->pattern) ||
                count_parameters(route->pattern) >= fewest)
                continue;
            fewest = count_parameters(route->pattern);
            request->surface = *surface;
            request->route = route;
        }
    }
    return request->route && http_match(request->http, request->route->pattern);
}

static void refuse_unrouted(api_request *request)
{
    http_request *http = request->http;
    const char *advice = unsupported_advice(http);
    if (advice)
        http_reply_error(http, 501, "%s %s is not supported: %s", http_method(http),
                         http_path(http), advice);
    else if (find_route(request, NULL))
        http_reply_error(http, 405, "%s does not take %s", http_path(http), http_method(http));
    else
        http_reply_error(http, 404, "there is no route %s %s", http_method(http), http_path(http));
}

static bool authorise(api_request *request, error *err)
{
    sandbox *s = NULL;
    if (!auth_check(request, &s, err)) {
        if (err->code != ERR_UNAVAILABLE)
            log_warning("request_refused", "route", request->route->pattern, "cause", err->message);
        return false;
    }
    if (!admission_enter(request, err))
        return false;
    const char *id = http_param(request->http, "sandbox");
    if (id && !s && !(s = scope_find(request->scope, id, err)))
        return false;
    request->sandbox = s ? sandbox_ref(s) : NULL;
    return true;
}

static void refuse_as_gone(api_request *request)
{
    api_refuse(request, ERR_UNAVAILABLE, "sandbox %s was not found", sandbox_id(request->sandbox));
}

static void on_awake(void *data, json_t *result, const error *err)
{
    (void)result;
    api_request *request = data;
    if (sandbox_get_state(request->sandbox) == SANDBOX_KILLED)
        refuse_as_gone(request);
    else if (err)
        api_fail(request, err);
    else
        request->route->handler(request);
}

static void wake_and_handle(void *data)
{
    api_request *request = data;
    error err;
    /* It may have ended while the request waited. */
    if (request->key && !key_check_live(request->key, &err)) {
        api_fail(request, &err);
        return;
    }
    if (request->api->router && !TAKE_VALUE(request->is_routed, true)) {
        router_route_further(request, wake_and_handle);
        return;
    }
    auditing_note_start(request);
    const api_route *route = request->route;
    bool needs_awake = auth_opens_sandbox(route->access) && !route->takes_sleeper;
    if (needs_awake && !sandbox_is_ready(request->sandbox))
        lifecycle_ensure_running(request->sandbox, on_awake, request);
    else
        route->handler(request);
}

static void on_body(http_request *http, span bytes, void *data)
{
    (void)http;
    api_request *request = data;
    request->bytes = bytes;
    if (request->route->body == BODY_JSON) {
        error err;
        request->body = bytes.len > 0 ? json_parse_object(bytes, &err) : json_object();
        if (!request->body) {
            error_prefix(&err, "the request's body");
            api_fail(request, &err);
            return;
        }
    }
    admission_await_turn(request, wake_and_handle);
}

static void admit_after_search(void *request);

/* Gives whether its credential has opened anything on this node. */
static bool admit(api_request *request)
{
    if (request->api->router && !TAKE_VALUE(request->has_sought_token, true) &&
        auth_lacks_sandbox(request)) {
        router_route_by_token(request, admit_after_search);
        return false;
    }
    error err;
    bool is_authorised = authorise(request, &err);
    if (!is_authorised)
        api_fail(request, &err);
    else if (request->route->body == BODY_STREAM)
        admission_await_turn(request, wake_and_handle);
    else
        http_read_body(request->http, request->route->max_body ?: API_DEFAULT_MAX_BODY, on_body,
                       request);
    return is_authorised;
}

static void admit_after_search(void *request)
{
    admit(request);
}

static void admit_signed(void *data)
{
    api_request *request = data;
    const api *a = request->api;
    int64_t began_ns = admission_begin_search(request);
    if (!admit(request))
        admission_note_vain_search(a, began_ns);
}

static void dispatch_here(http_request *http, void *data)
{
    api *a = data;
    if (ports_claim(a, http))
        return;
    api_request *request = xalloc(sizeof *request);
    request->api = a;
    request->http = http;
    http_attach(http, request, release_request);

    error err;
    if (!http_check_origin(http, a->allowed_origins, &err))
        http_reply_error(http, 403, "%s", err.message);
    else if (!find_route(request, http_method(http)))
        refuse_unrouted(request);
    else if (auth_is_signed(request))
        admission_await_search(request, admit_signed);
    else
        admit(request);
}

void dispatch_request(http_request *http, void *data)
{
    const api *a = data;
    if (a->router)
        router_route(a->router, http, dispatch_here);
    else
        dispatch_here(http, data);
}

json_t *dispatch_list_routes(void)
{
    json_t *list = json_array();
    for (const api_surface *const *surface = first_surface; surface < surfaces_end; surface++) {
        for (size_t i = 0; i < (*surface)->count; i++) {
            const api_route *route = &(*surface)->routes[i];
            json_array_append_new(list, json_sprintf("%s %s", route->method, route->pattern));
        }
    }
    return list;
}
