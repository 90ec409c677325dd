/* Creating a sandbox, and changing its state. */
#include "server/api/control/options.h"
#include "server/api/control/passage.h"
#include "server/api/control/view.h"
#include "server/sandboxes/lifecycle.h"

enum { MAX_CREATE_BODY = 512 * 1024, MAX_IDEMPOTENCY_KEY_LEN = 255 };

static void on_created(void *data, sandbox *s, const error *err)
{
    api_request *request = data;
    if (!s) {
        api_fail(request, err);
        return;
    }
    request->sandbox = sandbox_ref(s);
    api_reply(request, 201, view_handle(request, s));
}

static bool check_idempotency_key(const char *key, error *err)
{
    AUTO_JSON json_t *as_text = key ? json_string(key) : NULL;
    return !key || (as_text && *key && strlen(key) <= MAX_IDEMPOTENCY_KEY_LEN) ||
           error_set(err, ERR_INVALID, "Idempotency-Key must be 1 to %d bytes of UTF-8",
                     MAX_IDEMPOTENCY_KEY_LEN);
}

static void create(api_request *request)
{
    sandbox_order order = {.idempotency_key = http_header(request->http, "Idempotency-Key")};
    error err;
    if (check_idempotency_key(order.idempotency_key, &err) &&
        options_order(request->body, &order, &err) &&
        passage_read(request->scope, json_object_get(request->body, "network"),
                     order.settings.network, &err))
        scope_create(request->scope, &order, on_created, request);
    else
        api_fail(request, &err);
    json_decref(order.settings.network);
    json_decref(order.settings.mounts);
}

static void describe(api_request *request)
{
    api_reply(request, 200, view_details(request, request->sandbox));
}

static void kill_sandbox(api_request *request)
{
    lifecycle_kill(request->sandbox, api_reply_when_done, request);
}

static void on_connected(void *data, json_t *result, const error *err)
{
    api_request *request = data;
    bool resumed = json_is_true(json_object_get(result, "resumed"));
    if (err)
        api_fail(request, err);
    else
        api_reply(request, resumed ? 201 : 200, view_handle(request, request->sandbox));
}

static void connect_sandbox(api_request *request)
{
    static const char *const known[] = {"timeout", "keepDeadline", "memory", NULL};
    lifecycle_resumption how = {0};
    bool keeps_deadline = false;
    bool keeps_memory = true;
    error err;
    if (!api_check_fields(request->body, known, &err) ||
        !options_timeout(request->body, &how.timeout_s, &err) ||
        !json_field_bool(request->body, "keepDeadline", &keeps_deadline, &err) ||
        !json_field_bool(request->body, "memory", &keeps_memory, &err)) {
        api_fail(request, &err);
        return;
    }
    if (keeps_deadline)
        how.timeout_s = LIFECYCLE_SAME_TIMEOUT;
    how.drop_memory = !keeps_memory;
    lifecycle_resume(request->sandbox, how, on_connected, request);
}

static void pause_sandbox(api_request *request)
{
    bool keeps_memory = true;
    error err;
    if (!api_check_fields(request->body, (const char *[]){"memory", NULL}, &err) ||
        !json_field_bool(request->body, "memory", &keeps_memory, &err))
        api_fail(request, &err);
    else if (keeps_memory)
        lifecycle_pause(request->sandbox, api_reply_when_done, request);
    else
        lifecycle_shut_down(request->sandbox, api_reply_when_done, request);
}

static void on_asleep(void *data, json_t *result, const error *err)
{
    api_request *request = data;
    if (err) {
        api_fail(request, err);
        return;
    }
    sandbox_state state = sandbox_get_state(request->sandbox);
    json_t *lost = state == SANDBOX_HIBERNATED ? json_object_get(result, "not_kept") : NULL;
    api_reply(
        request, 200,
        json_pack("{ss so}", "state", sandbox_state_name(state), "notKept", view_not_kept(lost)));
}

static void put_to_sleep(api_request *request, void (*change)(sandbox *, sandbox_done, void *))
{
    error err;
    if (api_check_fields(request->body, (const char *[]){NULL}, &err))
        change(request->sandbox, on_asleep, request);
    else
        api_fail(request, &err);
}

static void hibernate(api_request *request)
{
    put_to_sleep(request, lifecycle_hibernate);
}

static void park(api_request *request)
{
    put_to_sleep(request, lifecycle_park);
}

static void set_timeout(api_request *request)
{
    int64_t timeout_s;
    error err;
    if (!api_check_fields(request->body, (const char *[]){"timeout", NULL}, &err) ||
        !options_timeout(request->body, &timeout_s, &err))
        api_fail(request, &err);
    else if (!json_is_number(json_object_get(request->body, "timeout")))
        api_refuse(request, ERR_INVALID, "timeout is missing");
    else if (timeout_s == 0)
        lifecycle_expire_now(request->sandbox, api_reply_when_done, request);
    else
        lifecycle_set_timeout(request->sandbox, timeout_s, api_reply_when_done, request);
}

static void remove_deadline(api_request *request)
{
    lifecycle_set_timeout(request->sandbox, 0, api_reply_when_done, request);
}

static void set_retention(api_request *request)
{
    int64_t retention_s;
    error err;
    if (api_check_fields(request->body, (const char *[]){"pausedRetentionSeconds", NULL}, &err) &&
        options_retention(request->body, &retention_s, &err))
        lifecycle_set_retention(request->sandbox, retention_s, api_reply_when_done, request);
    else
        api_fail(request, &err);
}

static const api_route routes[] = {
    {"POST", "/sandboxes", create, .max_body = MAX_CREATE_BODY},
    {"POST", "/v2/sandboxes", create, .max_body = MAX_CREATE_BODY},
    {"GET", "/sandboxes/{sandbox}", .handler = describe},
    {"DELETE", "/sandboxes/{sandbox}", .handler = kill_sandbox},
    {"POST", "/sandboxes/{sandbox}/connect", .handler = connect_sandbox},
    {"POST", "/v2/sandboxes/{sandbox}/connect", .handler = connect_sandbox},
    {"POST", "/sandboxes/{sandbox}/pause", .handler = pause_sandbox},
    {"POST", "/sandboxes/{sandbox}/hibernate", .handler = hibernate},
    {"POST", "/sandboxes/{sandbox}/park", .handler = park},
    {"POST", "/sandboxes/{sandbox}/timeout", .handler = set_timeout},
    {"DELETE", "/sandboxes/{sandbox}/timeout", .handler = remove_deadline},
    {"PUT", "/sandboxes/{sandbox}/paused-retention", .handler = set_retention},
};

API_SURFACE(routes);
