/* A sandbox's desktop: screenshots and input for the agent, and the screen for people. */
#include "protocol/desktop.h"
#include "server/api/desktop/viewer.h"
#include "server/api/relay.h"
#include "server/http/websocket.h"
#include "server/sandboxes/desktop_call.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"

enum { MAX_ACTIONS_BYTES = 256 * KIB };

static void get_status(api_request *request)
{
    static const relay_style style = {.service = SANDBOX_INIT};
    relay_start(request, &style, desktop_call_new("status"));
}

static void keep_picture(relay *r, span bytes)
{
    buffer *picture = relay_request(r)->state;
    buffer_clear(picture);
    buffer_add(picture, bytes);
}

static void send_picture(relay *r, frame *f)
{
    api_request *request = relay_request(r);
    AUTO_JSON json_t *result = frame_json(f, NULL);
    http_add_header(request->http, "Cellbridge-Controls",
                    sandbox_is_taken_over(request->sandbox) ? "person" : "agent");
    if (json_is_true(json_object_get(result, "restarted")))
        http_add_header(request->http, "Cellbridge-Desktop-Restarted", "true");
    http_add_header(request->http, "Cache-Control", "no-store");
    http_reply(request->http, 200, "image/png", buffer_span(request->state));
}

static void get_screenshot(api_request *request)
{
    static const relay_style style = {.service = SANDBOX_INIT,
                                      .max_frame_len = DESKTOP_MAX_SCREENSHOT_LEN,
                                      .timeout_ms = DESKTOP_TIMEOUT_MS,
                                      .on_data = keep_picture,
                                      .on_end = send_picture};
    int64_t settle_ms = 0;
    error err;
    if (!api_query_integer(request, "settle_ms", 0, DESKTOP_MAX_SETTLE_MS, &settle_ms, &err)) {
        api_fail(request, &err);
        return;
    }
    api_keep_new_buffer(request);
    json_t *call = desktop_call_new("screenshot");
    json_object_set_new(call, "settle_ms", json_integer(settle_ms));
    relay_start(request, &style, call);
}

static void report_actions(relay *r, frame *f)
{
    api_request *request = relay_request(r);
    AUTO_JSON json_t *result = frame_json(f, NULL);
    error why;
    const char *refusal = desktop_refusal(result, &why);
    if (refusal)
        api_reply(request, api_status(&why),
                  json_pack("{si ss ss sI}", "code", api_status(&why), "message", why.message,
                            "error_code", refusal, "done",
                            (json_int_t)json_get_integer(result, "done", 0)));
    else
        http_reply_empty(request->http, 204);
}

static void post_actions(api_request *request)
{
    static const relay_style style = {
        .service = SANDBOX_INIT, .timeout_ms = DESKTOP_TIMEOUT_MS, .on_end = report_actions};
    error err;
    if (!api_check_fields(request->body, (const char *[]){"actions", NULL}, &err)) {
        api_fail(request, &err);
        return;
    }
    json_t *call = desktop_call_new("actions");
    json_object_set(call, "actions", json_object_get(request->body, "actions"));
    relay_start(request, &style, call);
}

static void get_controls(api_request *request)
{
    api_reply(request, 200, viewer_describe_controls(request));
}

static void hand_back(api_request *request)
{
    viewer_hand_back(request);
    get_controls(request);
}

static const char *viewer_name(const api_request *request)
{
    return request->body ? json_get_string(request->body, "viewer")
                         : http_query(request->http, "viewer");
}

static void admit_viewer(api_request *request)
{
    if (request->body)
        viewer_take_controls(request, viewer_name(request));
    else
        viewer_connect(request, viewer_name(request));
}

/* Looking in wakes nothing, even a sandbox that has autoResume. */
static void serve_viewer(api_request *request)
{
    const char *name = viewer_name(request) ?: "";
    size_t len = strspn(name, NAME_CHARACTERS);
    if (len == 0 || len > VIEWER_MAX_NAME_LEN || name[len])
        api_refuse(request, ERR_INVALID, "viewer must be 1 to %d letters, digits, - or _",
                   VIEWER_MAX_NAME_LEN);
    else if (!request->body && !websocket_requested(request->http))
        api_refuse(request, ERR_INVALID, "this route takes a WebSocket handshake");
    else if (api_require_running(request))
        api_wake(request, admit_viewer);
}

static void handle(api_request *request)
{
    error err;
    if (desktop_require(request->sandbox, &err))
        ((void (*)(api_request *))request->route->detail)(request);
    else
        api_fail(request, &err);
}

#define SERVED_BY(function) handle, .access = ACCESS_SANDBOX, .detail = (function)

static const api_route desktop_routes[] = {
    {"GET", "/desktop", SERVED_BY(get_status)},
    {"GET", "/desktop/screenshot", SERVED_BY(get_screenshot)},
    {"POST", "/desktop/actions", SERVED_BY(post_actions), .max_body = MAX_ACTIONS_BYTES},
    {"GET", "/desktop/controls", SERVED_BY(get_controls), .takes_sleeper = true},
    {"PUT", "/desktop/controls", SERVED_BY(serve_viewer), .takes_sleeper = true},
    {"DELETE", "/desktop/controls", SERVED_BY(hand_back), .takes_sleeper = true},
    {"GET", "/sandboxes/{sandbox}/desktop/screen", handle, .access = ACCESS_SANDBOX_SOCKET,
     .body = BODY_STREAM, .detail = serve_viewer},
};
API_SURFACE(desktop_routes);
