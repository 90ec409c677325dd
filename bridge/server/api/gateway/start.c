#include "server/api/gateway/start.h"

#include "base/alloc.h"
#include "protocol/supervisor.h"
#include "server/api/gateway/kernel_model.h"
#include "server/api/gateway/kernel_search.h"
#include "server/api/gateway/kernelspecs.h"
#include "server/sandboxes/lifecycle.h"
#include "templates/languages.h"

static const char *setting(const api_request *request, const char *name)
{
    return json_get_string(json_object_get(request->body, "env"), name);
}

static const char *wanted_language(const api_request *request)
{
    return kernelspecs_language(json_get_string(request->body, "name"));
}

static void on_context(void *data, json_t *context, const error *err)
{
    api_request *request = data;
    error malformed;
    if (!err && !kernel_model_check(context, &malformed))
        err = &malformed;
    /* If the caller does not learn of the sandbox, nobody would ever end it. */
    if (!setting(request, "KERNEL_SANDBOX") && (err || !http_is_connected(request->http)))
        lifecycle_kill(request->sandbox, NULL, NULL);
    if (err) {
        api_fail(request, err);
        return;
    }
    json_t *model = kernel_model(context, request->sandbox);
    const char *id = json_get_string(model, "id");
    json_object_set_new(request->api->kernel_homes, id, json_string(sandbox_id(request->sandbox)));
    AUTO_FREE char *location = xasprintf("/api/kernels/%s", id);
    http_add_header(request->http, "Location", location);
    api_reply(request, 201, model);
}

static void ask_for_context(api_request *request, const char *op, json_t *env)
{
    AUTO_JSON json_t *call =
        json_pack("{s:s, s:s, s:O*}", "op", op, "language", wanted_language(request), "env", env);
    sandbox_call(request->sandbox, SANDBOX_SUPERVISOR, call, 0, on_context, request);
}

static void add_context(api_request *request)
{
    ask_for_context(request, OP_CONTEXT_CREATE, json_object_get(request->body, "env"));
}

static void on_created(void *data, sandbox *s, const error *err)
{
    api_request *request = data;
    if (err) {
        api_fail(request, err);
        return;
    }
    request->sandbox = sandbox_ref(s);
    ask_for_context(request, OP_CONTEXT_GET, NULL);
}

static void create_sandbox(api_request *request, json_t *env)
{
    const char *language = wanted_language(request);
    AUTO_JSON json_t *languages = template_languages(scope_template_catalog(request->scope));
    const char *usual_template = json_get_string(json_object_get(languages, language), "template");
    if (!usual_template) {
        api_refuse(request, ERR_NOT_FOUND, "kernelspec %s was not found",
                   json_get_string(request->body, "name"));
        return;
    }
    AUTO_JSON json_t *metadata = json_pack("{s:s}", GATEWAY_OWNER_KEY, language);
    sandbox_order order = {.origin = setting(request, "KERNEL_TEMPLATE") ?: usual_template,
                           .settings = {.auto_resume = true, .metadata = metadata, .env = env}};
    scope_create(request->scope, &order, on_created, request);
}

void gateway_start_kernel(api_request *request)
{
    const char *name = NULL;
    json_t *env = NULL;
    error err;
    if (!json_field_string(request->body, "name", &name, &err) ||
        !json_field_env(request->body, "env", &env, &err)) {
        api_fail(request, &err);
        return;
    }
    const char *chosen = setting(request, "KERNEL_SANDBOX");
    if (!chosen) {
        create_sandbox(request, env);
        return;
    }
    if (setting(request, "KERNEL_TEMPLATE")) {
        api_refuse(request, ERR_INVALID,
                   "KERNEL_TEMPLATE is for a new sandbox, so it cannot go with KERNEL_SANDBOX");
        return;
    }
    sandbox *s = scope_find(request->scope, chosen, &err);
    if (!s) {
        api_fail(request, &err);
        return;
    }
    request->sandbox = sandbox_ref(s);
    api_wake(request, add_context);
}
