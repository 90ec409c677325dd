/* E2B's process.Process and filesystem.Filesystem, in the Connect protocol with JSON messages.
 * This file deals in envelopes and error codes. The messages themselves are init's business. */
#include "base/alloc.h"
#include "base/base64.h"
#include "base/json_scan.h"
#include "base/number.h"
#include "ipc/envelope.h"
#include "protocol/init.h"
#include "server/api/init_reply.h"
#include "server/sandboxes/command_progress.h"
#include "server/sandboxes/lifecycle.h"

#include <strings.h>

#define UNARY_TYPE "application/json"
#define STREAM_TYPE "application/connect+json"

enum { DEFAULT_KEEPALIVE_SECONDS = 50 };

static const struct {
    const char *name;
    int status;
} connect_codes[ERR_CODE_COUNT] = {
    [ERR_NONE] = {"unknown", 500},
    [ERR_INTERNAL] = {"internal", 500},
    [ERR_INVALID] = {"invalid_argument", 400},
    [ERR_NOT_FOUND] = {"not_found", 404},
    [ERR_CONFLICT] = {"already_exists", 409},
    [ERR_UNAUTHENTICATED] = {"unauthenticated", 401},
    [ERR_DENIED] = {"permission_denied", 403},
    [ERR_BUSY] = {"resource_exhausted", 429},
    [ERR_TOO_LARGE] = {"invalid_argument", 400},
    [ERR_NO_SPACE] = {"resource_exhausted", 429},
    [ERR_UNSUPPORTED] = {"unimplemented", 501},
    [ERR_UNAVAILABLE] = {"unavailable", 503},
    [ERR_TIMEOUT] = {"deadline_exceeded", 504},
    [ERR_OUTAGE] = {"unavailable", 503},
};

static json_t *connect_error(const error *why)
{
    return json_pack("{s:s,s:o}", "code", connect_codes[why->code].name, "message",
                     json_from_text(span_of(why->message)));
}

/* The SDKs know a sandbox that is gone by a plain 502, as E2B's proxy sends it. */
static void refuse(http_request *http, int status, const error *why)
{
    if (status == 502) {
        http_reply_error(http, status, "%s", why->message);
        return;
    }
    AUTO_JSON json_t *body = connect_error(why);
    http_reply_json(http, connect_codes[why->code].status, body);
}

static void write_envelope(relay *r, envelope_flag flag, span message)
{
    AUTO_BUFFER buffer envelope = {0};
    envelope_append(&envelope, flag, message);
    relay_write(r, buffer_span(&envelope));
}

static void on_message(relay *r, frame *f)
{
    write_envelope(r, ENVELOPE_MESSAGE, f->payload);
}

static void on_process_frame(relay *r, frame *f)
{
    if (command_progress_note(relay_request(r)->state, f))
        on_message(r, f);
}

static void on_process_position(relay *r, span position)
{
    on_process_frame(r, &(frame){.kind = FRAME_DATA, .payload = position});
}

static void leave_process(relay *r)
{
    command_progress_leave(relay_request(r)->state, relay_peer(r));
}

static void on_stream_end(relay *r, frame *result)
{
    (void)result;
    write_envelope(r, ENVELOPE_END_OF_STREAM, SPAN("{}"));
    http_stream_end(relay_request(r)->http);
}

static void end_as_killed(relay *r)
{
    const char *cause =
        sandbox_lost_memory(relay_request(r)->sandbox) ?: "the sandbox's processes were killed";
    AUTO_JSON json_t *event =
        json_pack("{s:{s:{s:i,s:b,s:s,s:o}}}", "event", "end", "exitCode", -1, "exited", false,
                  "status", "signal: killed", "error", json_from_text(span_of(cause)));
    AUTO_BUFFER buffer text = {0};
    json_write(&text, event);
    write_envelope(r, ENVELOPE_MESSAGE, buffer_span(&text));
}

static bool follow_again(relay *r, bool is_same)
{
    const command_progress *command = relay_request(r)->state;
    if (command->has_ended || !is_same) {
        if (!command->has_ended)
            end_as_killed(r);
        on_stream_end(r, NULL);
        return false;
    }
    AUTO_JSON json_t *call = command_progress_opening(command);
    peer_send_json(relay_peer(r), FRAME_JSON, call);
    command_progress_send_message(command, relay_peer(r));
    return true;
}

/* A stream has status 200 even if it fails at once: the JavaScript SDK misreads any other. */
static void on_stream_error(relay *r, const error *why)
{
    AUTO_JSON json_t *ending = json_pack("{s:o}", "error", connect_error(why));
    AUTO_BUFFER buffer text = {0};
    json_write(&text, ending);
    write_envelope(r, ENVELOPE_END_OF_STREAM, buffer_span(&text));
    http_stream_end(relay_request(r)->http);
}

static void on_process_end(relay *r, frame *result)
{
    leave_process(r);
    on_stream_end(r, result);
}

static void on_process_error(relay *r, const error *why)
{
    leave_process(r);
    on_stream_error(r, why);
}

/* An absent header leaves *out alone. */
static bool header_number(const http_request *http, const char *name, int64_t *out, error *err)
{
    const char *text = http_header(http, name);
    return !text || number_parse(text, 0, INIT_MAX_TIMEOUT_MS, out) ||
           error_set(err, ERR_INVALID, "%s must be a whole number of up to ten digits", name);
}

/* The user is named, with no password, in a Basic Authorization. */
static bool add_user(const http_request *http, json_t *call, error *err)
{
    const char *authorization = http_header(http, "Authorization");
    if (!authorization || strncasecmp(authorization, "Basic ", strlen("Basic ")) != 0)
        return true;
    AUTO_BUFFER buffer credentials = {0};
    if (!base64_decode(&credentials, span_of(authorization + strlen("Basic "))))
        return error_set(err, ERR_UNAUTHENTICATED, "the Basic Authorization is not base64");
    const char *name = buffer_string(&credentials);
    json_object_set_new(call, "user", json_from_text((span){name, strcspn(name, ":")}));
    return true;
}

static bool check_type(const http_request *http, const char *expected, error *err)
{
    const char *type = http_header(http, "Content-Type");
    return !type || !strstr(type, "proto") ||
           error_set(err, ERR_UNSUPPORTED, "%s is not supported: send %s", type, expected);
}

/* NULL if the request has been refused. */
static relay *call_init(api_request *request, const relay_style *style, span message)
{
    AUTO_JSON json_t *call = json_pack("{s:s}", "op", request->route->pattern + 1);
    int64_t timeout_ms = 0;
    error err;
    if (!check_type(request->http, style->content_type, &err) ||
        !header_number(request->http, "Connect-Timeout-Ms", &timeout_ms, &err) ||
        !add_user(request->http, call, &err)) {
        api_fail(request, &err);
        return NULL;
    }
    json_object_set_new(call, "timeout_ms", json_integer(timeout_ms));
    if (style->on_resume && sandbox_saves_memory(request->sandbox))
        json_object_set_new(call, "resumable", json_true());
    relay *r = relay_start(request, style, TAKE(call));
    if (r)
        peer_send(relay_peer(r), FRAME_DATA, message);
    return r;
}

static void unary(api_request *request)
{
    static const relay_style style = {.service = SANDBOX_INIT,
                                      .content_type = UNARY_TYPE,
                                      .max_frame_len = INIT_MAX_REPLY_FRAME_LEN,
                                      .timeout_ms = INIT_CALL_TIMEOUT_MS,
                                      .on_end = init_reply_finish};
    call_init(request, &style, request->bytes.len > 0 ? request->bytes : SPAN("{}"));
}

#define STREAM_STYLE                                                                               \
    .service = SANDBOX_INIT, .content_type = STREAM_TYPE,                                          \
    .max_frame_len = INIT_MAX_REPLY_FRAME_LEN, .timeout_ms = INIT_CALL_TIMEOUT_MS

static bool only_message(span body, span *message, error *err)
{
    envelope_outcome outcome = envelope_open(body, INIT_MAX_MESSAGE_LEN, message, err);
    if (outcome == ENVELOPE_REFUSED)
        return false;
    return (outcome == ENVELOPE_WHOLE && ENVELOPE_HEADER_LEN + message->len == body.len) ||
           error_set(err, ERR_INVALID, "the body must be exactly one Connect envelope");
}

/* The row's detail is the method's keepalive message. */
static void server_stream(api_request *request, const relay_style *style)
{
    int64_t idle_seconds = DEFAULT_KEEPALIVE_SECONDS;
    span message;
    error err;
    if (!only_message(request->bytes, &message, &err) ||
        !header_number(request->http, "Keepalive-Ping-Interval", &idle_seconds, &err)) {
        api_fail(request, &err);
        return;
    }
    const span *keepalive = request->route->detail;
    relay *r = call_init(request, style, message);
    if (r && idle_seconds > 0)
        relay_keep_alive(r, *keepalive, (uint64_t)idle_seconds * 1000);
}

static void watch_stream(api_request *request)
{
    static const relay_style style = {STREAM_STYLE, .on_json = on_message, .on_end = on_stream_end,
                                      .on_error = on_stream_error};
    server_stream(request, &style);
}

static void process_stream(api_request *request)
{
    static const relay_style style = {STREAM_STYLE,
                                      .on_json = on_process_frame,
                                      .on_data = on_process_position,
                                      .on_end = on_process_end,
                                      .on_error = on_process_error,
                                      .on_disconnect = leave_process,
                                      .on_resume = follow_again};
    command_progress *progress = request->state = xalloc(sizeof *progress);
    progress->is_resumable = sandbox_saves_memory(request->sandbox);
    request->release_state = free;
    server_stream(request, &style);
}

static void on_settled(void *data, json_t *result, const error *err)
{
    (void)result;
    (void)err;
    api_request *request = data;
    sandbox_state state = sandbox_get_state(request->sandbox);
    if (state == SANDBOX_HIBERNATED && !sandbox_saves_memory(request->sandbox))
        api_refuse(request, ERR_NOT_FOUND, "the process ended when the sandbox was hibernated");
    else if (state == SANDBOX_KILLED)
        api_refuse(request, ERR_UNAVAILABLE, "sandbox %s was not found",
                   sandbox_id(request->sandbox));
    else
        api_wake(request, process_stream);
}

/* Hibernation breaks a reader's stream, and its coming back must not undo the hibernation. */
static void reconnect(api_request *request)
{
    lifecycle_wait(request->sandbox, on_settled, request);
}

static void client_stream(api_request *request)
{
    static const relay_style style = {STREAM_STYLE, .on_json = on_message, .on_end = on_stream_end,
                                      .on_error = on_stream_error, .sends_body = true};
    call_init(request, &style, SPAN(""));
}

/* Whole envelopes; the fifth byte is the length. */
static const char process_ping[] = "\0\0\0\0\32{\"event\":{\"keepalive\":{}}}";
static const char watch_ping[] = "\0\0\0\0\20{\"keepalive\":{}}";
static const span process_keepalive = {process_ping, sizeof process_ping - 1};
static const span watch_keepalive = {watch_ping, sizeof watch_ping - 1};

#define WHOLE_BODY .access = ACCESS_SANDBOX, .body = BODY_BYTES, .max_body = INIT_MAX_MESSAGE_LEN

static const api_route routes[] = {
    {"POST", "/process.Process/Start", process_stream, WHOLE_BODY, .detail = &process_keepalive},
    {"POST", "/process.Process/Connect", reconnect, WHOLE_BODY, .takes_sleeper = true,
     .detail = &process_keepalive},
    {"POST", "/process.Process/List", unary, WHOLE_BODY},
    {"POST", "/process.Process/SendInput", unary, WHOLE_BODY},
    {"POST", "/process.Process/StreamInput", client_stream, ACCESS_SANDBOX, .body = BODY_STREAM},
    {"POST", "/process.Process/CloseStdin", unary, WHOLE_BODY},
    {"POST", "/process.Process/Update", unary, WHOLE_BODY},
    {"POST", "/process.Process/SendSignal", unary, WHOLE_BODY},
    {"POST", "/filesystem.Filesystem/Stat", unary, WHOLE_BODY},
    {"POST", "/filesystem.Filesystem/MakeDir", unary, WHOLE_BODY},
    {"POST", "/filesystem.Filesystem/MakeLink", unary, WHOLE_BODY},
    {"POST", "/filesystem.Filesystem/SetMode", unary, WHOLE_BODY},
    {"POST", "/filesystem.Filesystem/Move", unary, WHOLE_BODY},
    {"POST", "/filesystem.Filesystem/ListDir", unary, WHOLE_BODY},
    {"POST", "/filesystem.Filesystem/Remove", unary, WHOLE_BODY},
    {"POST", "/filesystem.Filesystem/WatchDir", watch_stream, WHOLE_BODY,
     .detail = &watch_keepalive},
    {"POST", "/filesystem.Filesystem/CreateWatcher", unary, WHOLE_BODY},
    {"POST", "/filesystem.Filesystem/GetWatcherEvents", unary, WHOLE_BODY},
    {"POST", "/filesystem.Filesystem/RemoveWatcher", unary, WHOLE_BODY},
};

API_SURFACE(routes, .refuse = refuse);
