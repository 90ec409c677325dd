/* /contexts: each route is one call to the sandbox's supervisor. */
#include "protocol/supervisor.h"
#include "server/api/read_only_call.h"

typedef struct {
    const char *op;
    relay_style style;
} context_action;

/* The supervisor has its own deadline for a kernel's start, and says what went wrong. */
static const context_action creation = {OP_CONTEXT_CREATE, {.waits_for_ever = true}};
static const context_action listing = {OP_CONTEXT_LIST, {.on_end = read_only_call_reply_list}};
static const context_action restart = {OP_CONTEXT_RESTART, {.waits_for_ever = true}};
static const context_action interruption = {OP_CONTEXT_INTERRUPT, {.status = 204}};
static const context_action deletion = {OP_CONTEXT_DELETE, {.status = 204}};
static const context_action export = {OP_NOTEBOOK, {.content_type = "application/x-ipynb+json"}};

static void act(api_request *request)
{
    const context_action *action = request->route->detail;
    const char *id = http_param(request->http, "id");
    json_t *call = json_pack("{ss so*}", "op", action->op, "context_id",
                             id ? json_from_text(span_of(id)) : NULL);
    if (request->route->takes_sleeper)
        read_only_call(request, &action->style, call);
    else
        relay_start(request, &action->style, call);
}

static void create(api_request *request)
{
    static const char *const fields[] = {"language", "cwd", NULL};
    error err;
    if (!api_check_fields(request->body, fields, &err)) {
        api_fail(request, &err);
        return;
    }
    json_object_set_new(request->body, "op", json_string(creation.op));
    relay_start(request, &creation.style, json_incref(request->body));
}

static const api_route context_routes[] = {
    {"POST", "/contexts", create, .access = ACCESS_SANDBOX_TRAFFIC},
    {"GET", "/contexts", act, .access = ACCESS_SANDBOX_TRAFFIC, .takes_sleeper = true,
     .detail = &listing},
    {"POST", "/contexts/{id}/restart", act, .access = ACCESS_SANDBOX_TRAFFIC, .detail = &restart},
    {"POST", "/contexts/{id}/interrupt", act, .access = ACCESS_SANDBOX_TRAFFIC,
     .detail = &interruption},
    {"DELETE", "/contexts/{id}", act, .access = ACCESS_SANDBOX_TRAFFIC, .detail = &deletion},
    {"GET", "/contexts/{id}/notebook", act, .access = ACCESS_SANDBOX_TRAFFIC, .takes_sleeper = true,
     .detail = &export},
};
API_SURFACE(context_routes);
