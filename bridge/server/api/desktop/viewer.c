#include "server/api/desktop/viewer.h"

#include "base/alloc.h"
#include "base/byte_stream.h"
#include "server/api/desktop/rfb_filter.h"
#include "server/api/stream_call.h"
#include "server/http/websocket.h"
#include "server/sandboxes/call.h"
#include "server/sandboxes/desktop_call.h"

#define SUB_PROTOCOL "binary"

enum { HIGH_WATER_BYTES = 256 * 1024, MAX_MESSAGE_BYTES = 2 * RFB_MAX_CLIPBOARD_LEN };

typedef struct viewer viewer;

struct viewer {
    api *api;
    viewer *next;
    sandbox *sandbox;
    char *name;
    api_request *request; /* until the desktop has answered */
    websocket *client;    /* from then on */
    byte_stream *screen;
    byte_stream *controls; /* open while it has them; the desktop then refuses the agent */
    rfb_filter filter;
};

static viewer *find(const api_request *request, const char *name)
{
    viewer *v = request->api->viewers;
    while (v && (v->sandbox != request->sandbox || strcmp(v->name, name) != 0))
        v = v->next;
    return v;
}

static int count_viewers(const api_request *request)
{
    int count = 0;
    for (const viewer *v = request->api->viewers; v; v = v->next)
        count += v->sandbox == request->sandbox;
    return count;
}

static viewer *holder(const api_request *request)
{
    viewer *v = request->api->viewers;
    while (v && (v->sandbox != request->sandbox || !v->controls))
        v = v->next;
    return v;
}

static void drop_controls(void *data)
{
    viewer *v = data;
    if (v && v->controls) {
        byte_stream_free(TAKE(v->controls));
        sandbox_set_taken_over(v->sandbox, false);
    }
}

static void end(viewer *v, websocket_status status, const char *reason)
{
    viewer **link = &v->api->viewers;
    while (*link != v)
        link = &(*link)->next;
    *link = v->next;
    drop_controls(v);
    if (v->client)
        websocket_close(v->client, status, reason);
    if (v->screen)
        byte_stream_free(v->screen);
    rfb_filter_release(&v->filter);
    sandbox_unref(v->sandbox);
    free(v->name);
    free(v);
}

static void on_client_message(void *data, websocket_kind kind, span bytes)
{
    (void)kind;
    viewer *v = data;
    AUTO_BUFFER buffer passed = {0};
    error err;
    if (!rfb_filter_feed(&v->filter, bytes, v->controls != NULL, &passed, &err)) {
        end(v, WEBSOCKET_POLICY, err.message);
        return;
    }
    byte_stream_write(v->screen, buffer_span(&passed));
    if (byte_stream_pending(v->screen) >= HIGH_WATER_BYTES)
        websocket_pause(v->client);
}

static void on_client_drain(void *data)
{
    const viewer *v = data;
    byte_stream_resume(v->screen);
}

static void on_client_close(void *data)
{
    end(data, WEBSOCKET_NORMAL, "");
}

static void on_screen_data(void *owner, span bytes)
{
    const viewer *v = owner;
    websocket_send(v->client, WEBSOCKET_BINARY, bytes);
    if (websocket_full(v->client))
        byte_stream_pause(v->screen);
}

static void on_screen_drain(void *owner)
{
    const viewer *v = owner;
    websocket_resume(v->client);
}

static void on_screen_end(void *owner)
{
    end(owner, WEBSOCKET_GOING_AWAY, "the desktop or its sandbox has stopped");
}

static void on_screen_open(void *owner, int socket, const json_t *answer)
{
    (void)answer;
    static const byte_stream_handlers screen = {on_screen_data, on_screen_drain, on_screen_end};
    static const websocket_events client = {on_client_message, on_client_drain, on_client_close};
    viewer *v = owner;
    http_request *http = TAKE(v->request)->http;
    bool agrees = http_header_has(http, "Sec-WebSocket-Protocol", SUB_PROTOCOL);
    v->screen = byte_stream_new(v->api->loop, socket, &screen, v);
    v->client = websocket_accept(http, agrees ? SUB_PROTOCOL : NULL, MAX_MESSAGE_BYTES, &client, v);
    if (!v->client)
        on_client_close(v);
}

static void on_screen_failure(void *owner, const error *why, bool was_refused)
{
    (void)was_refused;
    viewer *v = owner;
    api_fail(v->request, why);
    on_client_close(v);
}

static void open_stream(api_request *request, const char *name,
                        const stream_call_handlers *handlers, void *owner)
{
    error err;
    int socket = sandbox_connect(request->sandbox, SANDBOX_INIT, &err);
    AUTO_JSON json_t *call = desktop_call_new(name);
    if (socket < 0)
        handlers->on_failure(owner, &err, false);
    else
        stream_call_start(request->api->loop, socket, call, handlers, owner);
}

void viewer_connect(api_request *request, const char *name)
{
    static const stream_call_handlers opening = {on_screen_open, on_screen_failure};
    if (find(request, name)) {
        api_refuse(request, ERR_CONFLICT, "a viewer named %s is connected already", name);
        return;
    }
    if (count_viewers(request) >= VIEWER_MAX_PER_SANDBOX) {
        api_refuse(request, ERR_BUSY, "a desktop takes at most %d viewers", VIEWER_MAX_PER_SANDBOX);
        return;
    }
    viewer *v = xalloc(sizeof *v);
    *v = (viewer){request->api, request->api->viewers, sandbox_ref(request->sandbox), xstrdup(name),
                  .request = request};
    request->api->viewers = v;
    open_stream(request, "view", &opening, v);
}

/* Finishes the request if the viewer that it names is not connected. */
static viewer *require_named(api_request *request)
{
    const char *name = request->state;
    viewer *v = find(request, name);
    if (v && v->client)
        return v;
    api_refuse(request, ERR_NOT_FOUND, "no viewer named %s is connected to the screen", name);
    return NULL;
}

static void ignore_bytes(void *owner, span bytes)
{
    (void)owner, (void)bytes;
}

static void on_controls_open(void *owner, int socket, const json_t *answer)
{
    (void)answer;
    static const byte_stream_handlers holding = {ignore_bytes, .on_end = drop_controls};
    api_request *request = owner;
    viewer *v = require_named(request);
    if (!v) {
        close(socket);
        return;
    }
    viewer_hand_back(request);
    v->controls = byte_stream_new(v->api->loop, socket, &holding, v);
    sandbox_set_taken_over(v->sandbox, true);
    api_reply(request, 200, viewer_describe_controls(request));
}

void viewer_take_controls(api_request *request, const char *name)
{
    static const stream_call_handlers opening = {on_controls_open, stream_call_fail_request};
    request->state = xstrdup(name);
    request->release_state = free;
    if (require_named(request))
        open_stream(request, "controls", &opening, request);
}

void viewer_hand_back(const api_request *request)
{
    drop_controls(holder(request));
}

json_t *viewer_describe_controls(const api_request *request)
{
    const viewer *v = holder(request);
    return json_pack("{ss ss? si}", "holder", v ? "person" : "agent", "viewer", v ? v->name : NULL,
                     "viewers", count_viewers(request));
}
