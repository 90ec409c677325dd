/* Jupyter's kernel API, as `jupyter lab --gateway-url` uses it. Every context is a kernel here. */
#include "base/alloc.h"
#include "protocol/supervisor.h"
#include "server/api/gateway/channels.h"
#include "server/api/gateway/kernel_model.h"
#include "server/api/gateway/kernel_search.h"
#include "server/api/gateway/kernelspecs.h"
#include "server/api/gateway/start.h"
#include "server/api/relay.h"
#include "server/sandboxes/lifecycle.h"

/* A route's detail: what to do once the kernel's sandbox is awake. */
typedef struct {
    void (*run)(api_request *request, const char *context_id);
} kernel_action;

/* Every sandbox is born with default contexts that may never be used. */
static bool is_worth_listing(const sandbox *s, const json_t *kernel)
{
    if (json_is_true(json_object_get(kernel, "owns_sandbox")) ||
        json_get_integer(kernel, "execution_count", 0) > 0)
        return true;
    const char *state = json_get_string(kernel, "state");
    return state && strcmp(state, "dormant") != 0 && !kernel_search_owner(s);
}

static void reply_with_list(api_request *request, const json_t *kernels)
{
    json_t *models = json_array();
    const char *id;
    json_t *kernel;
    json_object_foreach ((json_t *)kernels, id, kernel) {
        const sandbox *s = scope_find(request->scope, json_get_string(kernel, "sandbox_id"), NULL);
        if (s && is_worth_listing(s, kernel))
            json_array_append_new(models, kernel_model(kernel, s));
    }
    api_reply(request, 200, models);
}

static void list_kernels(api_request *request)
{
    kernel_search_list(request, reply_with_list);
}

static void reply_with_model(api_request *request, const json_t *kernel)
{
    api_reply(request, 200, kernel_model(kernel, request->sandbox));
}

static void get_kernel(api_request *request)
{
    kernel_search_find(request, reply_with_model);
}

static void run_action(api_request *request)
{
    ((const kernel_action *)request->route->detail)->run(request, request->state);
}

static void wake(api_request *request, const json_t *kernel)
{
    request->state = xstrdup(json_get_string(kernel, "id"));
    request->release_state = free;
    api_wake(request, run_action);
}

static void act_on_kernel(api_request *request)
{
    kernel_search_find(request, wake);
}

static json_t *context_call(const char *op, const char *context_id)
{
    return json_pack("{s:s, s:s}", "op", op, "context_id", context_id);
}

static const relay_style no_content = {.status = 204};

static void interrupt_context(api_request *request, const char *context_id)
{
    relay_start(request, &no_content, context_call(OP_CONTEXT_INTERRUPT, context_id));
}

static void delete_context(api_request *request, const char *context_id)
{
    relay_start(request, &no_content, context_call(OP_CONTEXT_DELETE, context_id));
}

static void on_restarted(relay *r, frame *result)
{
    api_request *request = relay_request(r);
    error err;
    AUTO_JSON json_t *context = frame_json(result, &err);
    if (context && kernel_model_check(context, &err))
        api_reply(request, 200, kernel_model(context, request->sandbox));
    else
        api_fail(request, &err);
}

static void restart_context(api_request *request, const char *context_id)
{
    static const relay_style style = {.on_end = on_restarted};
    relay_start(request, &style, context_call(OP_CONTEXT_RESTART, context_id));
}

static void shut_down(api_request *request, const json_t *kernel)
{
    json_object_del(request->api->kernel_homes, http_param(request->http, "id"));
    if (json_is_true(json_object_get(kernel, "owns_sandbox")))
        lifecycle_kill(request->sandbox, api_reply_when_done, request);
    else
        wake(request, kernel);
}

static void delete_kernel(api_request *request)
{
    kernel_search_find(request, shut_down);
}

static void refuse(http_request *http, int status, const error *why)
{
    AUTO_JSON json_t *message = json_from_text(span_of(why->message));
    AUTO_JSON json_t *reply = json_pack("{s:O, s:O}", "message", message, "reason", message);
    http_reply_json(http, status, reply);
}

static const kernel_action interrupting = {interrupt_context}, restarting = {restart_context},
                           deleting = {delete_context}, connecting = {gateway_open_channels};

static const api_route routes[] = {
    {"GET", "/api/kernelspecs", kernelspecs_list, .access = ACCESS_GATEWAY},
    {"GET", "/api/kernelspecs/{name}", kernelspecs_get, .access = ACCESS_GATEWAY},
    {"GET", "/api/kernels", list_kernels, .access = ACCESS_GATEWAY},
    {"POST", "/api/kernels", gateway_start_kernel, .access = ACCESS_GATEWAY},
    {"GET", "/api/kernels/{id}", get_kernel, .access = ACCESS_GATEWAY},
    {"DELETE", "/api/kernels/{id}", delete_kernel, .access = ACCESS_GATEWAY, .detail = &deleting},
    {"POST", "/api/kernels/{id}/interrupt", act_on_kernel, .access = ACCESS_GATEWAY,
     .detail = &interrupting},
    {"POST", "/api/kernels/{id}/restart", act_on_kernel, .access = ACCESS_GATEWAY,
     .detail = &restarting},
    {"GET", "/api/kernels/{id}/channels", act_on_kernel, .access = ACCESS_GATEWAY,
     .body = BODY_STREAM, .detail = &connecting},
};

API_SURFACE(routes, .refuse = refuse);
