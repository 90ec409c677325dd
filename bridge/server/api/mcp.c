/* /mcp: MCP over streamable HTTP. A session's id is only a name for its sandboxes, so there is no
 * table of sessions, and they outlive a restart. */
#include "base/alloc.h"
#include "base/id.h"
#include "server/api/api.h"
#include "server/api/cluster/destination.h"
#include "server/api/control/mounts.h"
#include "server/api/downloads.h"
#include "server/mcp/file_uri.h"
#include "server/mcp/methods.h"
#include "server/mcp/tool_call.h"

#define SESSION_HEADER "Mcp-Session-Id"
#define VERSION_HEADER "MCP-Protocol-Version"
#define FIRST_VERSION_WITH_LINKS "2025-06-18"
#define EVENT_STREAM "text/event-stream"

/* A call that takes longer than this becomes an event stream, to keep proxies from giving up. */
enum { HEARTBEAT_MS = 5000, SESSION_ID_SIZE = 33 };

/* A request that needs a sandbox, or a batch, that has not been answered yet. A batch is served in
 * order. */
struct mcp_pending {
    struct mcp_pending *next;
    api_request *request;
    json_t *batch;       /* the messages not yet begun; NULL for a lone call */
    json_t *responses;   /* the batch's, so far */
    mcp_message message; /* the one being served */
    tool_call *call;
    uv_timer_t heartbeat;
    int64_t heartbeats;
};
typedef struct mcp_pending pending;

static const char *session_of(const http_request *http)
{
    const char *session = http_header(http, SESSION_HEADER);
    return session && *session ? session : NULL;
}

/* Leaves *mounts alone if the URL has none. */
static bool read_mounts(const http_request *http, json_t **mounts, error *err)
{
    const char *text = http_query(http, "mounts");
    AUTO_JSON json_t *given = text ? json_parse(span_of(text), err) : NULL;
    return !text || (given && mounts_read(given, mounts, err)) || error_wrap(err, "?mounts=");
}

static void workspace_release(workspace *w)
{
    json_decref(w->mounts);
}

/* For a request that mcp_post has let in. It has a sandbox if it came with that one's token. */
static workspace workspace_of(const api_request *request)
{
    const http_request *http = request->http;
    workspace w = {
        http_query(http, "sandbox") ?: session_of(http), .template = http_query(http, "template"),
        .isolation = http_query(http, "isolation"), .has_no_key = request->sandbox != NULL};
    if (request->sandbox)
        w.scope = sandbox_id(request->sandbox);
    return read_mounts(http, &w.mounts, NULL) ? w : (workspace){0};
}

/* Before the stateless revision, a request that was understood has status 200 even if it fails. */
static int status_of(const mcp_message *message, const json_t *response)
{
    switch (json_get_integer(json_object_get(response, "error"), "code", 0)) {
    case 0:
    case MCP_RESOURCE_NOT_FOUND:
    case MCP_INTERNAL_ERROR:
        return 200;
    case MCP_METHOD_NOT_FOUND:
        return message->version ? 404 : 200;
    case MCP_INVALID_PARAMS:
        return message->version ? 400 : 200;
    default:
        return 400;
    }
}

static void write_event(http_request *http, json_t *message)
{
    AUTO_BUFFER buffer event = {0};
    buffer_add_text(&event, "data: ");
    json_write(&event, message);
    buffer_add_text(&event, "\n\n");
    http_stream_write(http, buffer_span(&event));
    json_decref(message);
}

static void free_pending(uv_handle_t *heartbeat)
{
    pending *p = heartbeat->data;
    mcp_message_release(&p->message);
    json_decref(p->batch);
    json_decref(p->responses);
    free(p);
}

/* Consumes response, which is NULL for a cancelled call. */
static void finish(pending *p, json_t *response)
{
    pending **link = &p->request->api->mcp_calls;
    while (*link != p)
        link = &(*link)->next;
    *link = p->next;
    uv_close((uv_handle_t *)&p->heartbeat, free_pending);

    http_request *http = p->request->http;
    if (response && !http_status(http)) {
        api_reply(p->request, 200, response);
        return;
    }
    if (!http_status(http))
        http_stream_begin(http, 200, EVENT_STREAM, HTTP_UNKNOWN_LENGTH);
    if (response)
        write_event(http, response);
    http_stream_end(http);
}

static void serve_batch(pending *p);

/* Takes the response to the present call, or NULL if that was cancelled. */
static void end_call(pending *p, json_t *response)
{
    if (!p->batch) {
        finish(p, response);
        return;
    }
    json_array_append_new(p->responses, response);
    serve_batch(p);
}

static void on_result(void *data, json_t *result, const error *err)
{
    pending *p = data;
    const mcp_message *message = &p->message;
    if (!result) {
        mcp_error_code missing = message->version ? MCP_INVALID_PARAMS : MCP_RESOURCE_NOT_FOUND;
        bool is_missing = err->code == ERR_NOT_FOUND || err->code == ERR_DENIED;
        end_call(
            p, mcp_failure(message, is_missing ? missing : MCP_INTERNAL_ERROR, "%s", err->message));
        return;
    }
    if (!mcp_message_tool_name(message))
        mcp_allow_caching(message, result, 0);
    end_call(p, mcp_success(message, result));
}

/* In a session, only notifications/cancelled cancels: a broken connection is no decision. */
static void on_disconnect(void *data)
{
    pending *p = data;
    const http_request *http = p->request->http;
    if (!p->message.version && session_of(http) && !http_header(http, MCP_CLOSE_CANCELS_HEADER))
        return;
    tool_call_cancel(p->call);
    finish(p, NULL);
}

static void on_heartbeat(uv_timer_t *timer)
{
    pending *p = timer->data;
    http_request *http = p->request->http;
    if (!http_status(http))
        http_stream_begin(http, 200, EVENT_STREAM, HTTP_UNKNOWN_LENGTH);
    json_t *token = json_object_get(p->message.meta, "progressToken");
    json_int_t seconds = ++p->heartbeats * HEARTBEAT_MS / 1000;
    if (json_is_string(token) || json_is_number(token))
        write_event(http, json_pack("{s:s, s:s, s:{s:O, s:I}}", "jsonrpc", "2.0", "method",
                                    "notifications/progress", "params", "progressToken", token,
                                    "progress", seconds));
    else
        http_stream_write(http, SPAN(": running\n\n"));
}

static pending *pending_new(api_request *request)
{
    static const http_events events = {.on_disconnect = on_disconnect};
    pending *p = xalloc(sizeof *p);
    *p = (pending){request->api->mcp_calls, .request = request};
    request->api->mcp_calls = p;
    uv_timer_init(request->api->loop, &p->heartbeat);
    p->heartbeat.data = p;
    if (http_header_has(request->http, "Accept", EVENT_STREAM))
        uv_timer_start(&p->heartbeat, on_heartbeat, HEARTBEAT_MS, HEARTBEAT_MS);
    http_watch(request->http, &events, p);
    return p;
}

static void on_sandbox(void *data, const sandbox *s)
{
    const pending *p = data;
    api_audit(p->request, s, mcp_message_tool_name(&p->message) ?: p->message.method);
}

static void add_link(void *data, const sandbox *s, const char *path, int64_t expiry_s, buffer *out)
{
    const pending *p = data;
    downloads_add_link(p->request, s, path, expiry_s, out);
}

/* NULL for a request that needs no sandbox, or names a tool that there is not. */
static const tool *tool_for(const mcp_message *message)
{
    if (strcmp(message->method, resource_reader.name) == 0)
        return &resource_reader;
    if (strcmp(message->method, resource_lister.name) == 0)
        return &resource_lister;
    return tools_find(mcp_message_tool_name(message));
}

static json_t *arguments_of(const mcp_message *message)
{
    if (mcp_message_tool_name(message))
        return json_incref(json_object_get(message->params, "arguments"));
    json_t *file = file_uri_parse(mcp_message_name(message));
    json_object_set(file, "uri", json_object_get(message->params, "uri"));
    return file;
}

static void call_tool(pending *p)
{
    static const tool_transport transport = {on_result, on_sandbox, add_link};
    const api_request *request = p->request;
    bool links_resources =
        strcmp(http_header(request->http, VERSION_HEADER) ?: "", FIRST_VERSION_WITH_LINKS) >= 0;
    AUTO_JSON json_t *arguments = arguments_of(&p->message);
    p->call = tool_call_new(request->api->loop, tool_for(&p->message), arguments, links_resources,
                            &transport, p);
    AUTO(workspace_release) workspace where = workspace_of(request);
    tool_call_start(p->call, request->scope, where);
}

/* Request ids are unique only within a session, and a session's name only within a team. */
static void cancel_by_id(const api_request *request, const json_t *id)
{
    const char *session = http_header(request->http, SESSION_HEADER);
    for (pending *p = request->api->mcp_calls; session && p; p = p->next) {
        const char *its_session = http_header(p->request->http, SESSION_HEADER);
        bool is_same_caller =
            p->request->scope == request->scope && p->request->sandbox == request->sandbox;
        if (is_same_caller && json_equal(p->message.id, id) && its_session &&
            strcmp(its_session, session) == 0) {
            tool_call_cancel(p->call);
            end_call(p, NULL);
            return;
        }
    }
}

/* A stateless request repeats parts of its body in headers, which a proxy may have acted on. */
static json_t *check_headers(const http_request *http, const mcp_message *message)
{
    const char *version = http_header(http, VERSION_HEADER);
    if (!message->version)
        return version && strcmp(message->method, "initialize") != 0
                   ? mcp_message_check_version(message, version)
                   : NULL;
    const char *repeated[][2] = {
        {VERSION_HEADER, message->version},
        {"Mcp-Method", message->method},
        {"Mcp-Name", mcp_message_name(message)},
    };
    for (size_t i = 0; i < ARRAY_LEN(repeated) && repeated[i][1]; i++) {
        const char *header = http_header(http, repeated[i][0]);
        if (!header || !mcp_header_matches(header, repeated[i][1]))
            return mcp_failure(message, MCP_HEADER_MISMATCH, "the %s header must match the body",
                               repeated[i][0]);
    }
    return mcp_message_check_version(message, message->version);
}

/* The response to a request; NULL if it takes a tool to make it. */
static json_t *answer_at_once(const api_request *request, const mcp_message *message)
{
    const tool *t = tool_for(message);
    AUTO_JSON json_t *file = t == &resource_reader ? arguments_of(message) : NULL;
    if (t == &resource_reader && !file)
        return mcp_failure(message, MCP_INVALID_PARAMS,
                           "a resource's URI is " FILE_URI_SCHEME "SANDBOX/PATH");
    if (t)
        return NULL;
    if (strcmp(message->method, "tools/call") == 0)
        return mcp_failure(message, MCP_INVALID_PARAMS, "there is no tool '%s'",
                           mcp_message_tool_name(message) ?: "");
    AUTO(workspace_release) workspace where = workspace_of(request);
    if (!where.scope && strcmp(message->method, "initialize") == 0)
        where.scope = "the session that it begins";
    return mcp_answer(message, request->scope, &where);
}

static void serve_request(api_request *request, mcp_message *message)
{
    json_t *refusal = check_headers(request->http, message);
    if (refusal) {
        api_reply(request, 400, refusal);
        return;
    }
    char session[SESSION_ID_SIZE];
    if (!message->version && strcmp(message->method, "initialize") == 0)
        http_add_header(request->http, SESSION_HEADER, id_random_hex(session, sizeof session));
    json_t *response = answer_at_once(request, message);
    if (response) {
        api_reply(request, status_of(message, response), response);
        return;
    }
    pending *p = pending_new(request);
    p->message = TAKE_VALUE(*message, (mcp_message){0});
    call_tool(p);
}

/* Goes on until a tool is called, whose end comes back here. */
static void serve_batch(pending *p)
{
    while (json_array_size(p->batch) > 0) {
        mcp_message_release(&p->message);
        json_t *response = mcp_message_read(json_array_get(p->batch, 0), &p->message);
        json_array_remove(p->batch, 0);
        if (!response && !mcp_message_is_request(&p->message))
            continue;
        if (!response)
            response = check_headers(p->request->http, &p->message)
                           ?: answer_at_once(p->request, &p->message);
        if (!response) {
            call_tool(p);
            return;
        }
        json_array_append_new(p->responses, response);
    }
    finish(p, json_array_size(p->responses) > 0 ? TAKE(p->responses) : NULL);
}

static void mcp_post(api_request *request)
{
    const char *chosen = http_query(request->http, "sandbox");
    /* Most likely a variable was unset, and its caller believes that the model is confined. */
    if (chosen && !*chosen) {
        api_refuse(request, ERR_INVALID,
                   "?sandbox= is empty: give an id or a name, or leave it out");
        return;
    }
    if (chosen && request->sandbox && strcmp(chosen, sandbox_id(request->sandbox)) != 0) {
        api_refuse(request, ERR_DENIED, "this token opens only its own sandbox");
        return;
    }
    error err = {0};
    AUTO_JSON json_t *mounts = NULL;
    if (!read_mounts(request->http, &mounts, &err)) {
        api_fail(request, &err);
        return;
    }
    AUTO_MCP_MESSAGE mcp_message message = {0};
    json_t *refusal = mcp_message_parse(request->bytes, &message);
    if (refusal) {
        api_reply(request, 400, refusal);
    } else if (!mcp_message_is_request(&message)) {
        cancel_by_id(request, mcp_message_cancels(&message));
        http_reply_empty(request->http, 202);
    } else if (mcp_message_is_batch(&message)) {
        pending *p = pending_new(request);
        p->batch = json_incref(message.root);
        p->responses = json_array();
        serve_batch(p);
    } else {
        serve_request(request, &message);
    }
}

static void mcp_get(api_request *request)
{
    http_add_header(request->http, "Allow", "POST, DELETE");
    http_reply_error(request->http, 405, "this MCP server sends nothing unasked; use POST");
}

/* A scope that the URL names may be in use by other sessions, and is left alone. */
static void mcp_delete(api_request *request)
{
    const char *session = http_header(request->http, SESSION_HEADER);
    if (!session) {
        api_refuse(request, ERR_INVALID, "name the session to end in " SESSION_HEADER);
        return;
    }
    if (!request->sandbox)
        workspace_leave(request->scope, session);
    http_reply_empty(request->http, 204);
}

static void refuse(http_request *http, int status, const error *why)
{
    if (status == 401)
        http_add_header(http, "WWW-Authenticate", "Bearer realm=\"cellbridge\"");
    http_reply_error(http, status, "%s", why->message);
}

static void locate_call(const api_request *request, const mcp_message *message, destination *to)
{
    AUTO(workspace_release) workspace where = workspace_of(request);
    AUTO_JSON json_t *arguments = arguments_of(message);
    const char *name = json_get_string(arguments, "sandbox");
    where.name = name && *name ? name : NULL;
    to->wakes = to->starts_cell = true;
    if (destination_set_sandbox(to, where.scope) || destination_set_sandbox(to, where.name))
        return;
    to->idempotency_key = workspace_key(&where);
    to->races = to->idempotency_key != NULL;
    to->is_new = !tool_for(message)->serves_resources;
}

/* A batch goes where its first call does. What ends a call or a session goes to every node. */
static void locate(const api_request *request, destination *to)
{
    bool is_post = strcmp(request->route->method, "POST") == 0;
    AUTO_MCP_MESSAGE mcp_message whole = {0};
    AUTO_JSON json_t *refusal = is_post ? mcp_message_parse(request->bytes, &whole) : NULL;
    if (!is_post || refusal || !mcp_message_is_request(&whole)) {
        to->is_everywhere =
            !request->sandbox && (is_post ? !refusal && mcp_message_cancels(&whole)
                                          : strcmp(request->route->method, "DELETE") == 0);
        return;
    }
    if (!mcp_message_is_batch(&whole) && tool_for(&whole))
        locate_call(request, &whole, to);
    for (size_t i = 0; !to->starts_cell && i < json_array_size(whole.root); i++) {
        AUTO_MCP_MESSAGE mcp_message each = {0};
        AUTO_JSON json_t *fault = mcp_message_read(json_array_get(whole.root, i), &each);
        if (!fault && mcp_message_is_request(&each) && tool_for(&each))
            locate_call(request, &each, to);
    }
}

static const api_route routes[] = {
    {"POST", "/mcp", mcp_post, .access = ACCESS_KEY_OR_TOKEN, .body = BODY_BYTES,
     .max_body = MCP_MAX_MESSAGE_BYTES},
    {"GET", "/mcp", mcp_get, .access = ACCESS_KEY_OR_TOKEN},
    {"DELETE", "/mcp", mcp_delete, .access = ACCESS_KEY_OR_TOKEN},
};

API_SURFACE(routes, .refuse = refuse, .locate = locate);
