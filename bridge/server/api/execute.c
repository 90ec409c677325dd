/* /execute and /executions. The supervisor writes the events; here they are only relayed. */
#include "base/alloc.h"
#include "base/id.h"
#include "protocol/supervisor.h"
#include "server/api/read_only_call.h"
#include "server/api/socket_relay.h"
#include "server/sandboxes/cell_progress.h"

#define EVENT_STREAM_TYPE "application/x-ndjson"

enum { KEEPALIVE_MS = 5000 };

/* NULL for a sandbox whose cells do not outlast hibernation. `id` may be NULL for a new one. */
static cell_progress *track_progress(api_request *request, const char *id)
{
    if (!sandbox_saves_memory(request->sandbox))
        return NULL;
    cell_progress *p = xalloc(sizeof *p);
    if (id)
        snprintf(p->id, sizeof p->id, "%s", id);
    else
        id_uuid(p->id);
    request->state = p;
    request->release_state = free;
    return p;
}

static bool follow_again(relay *r, bool is_same)
{
    cell_progress *p = relay_request(r)->state;
    /* After a crash, the event that was under way may no longer be in the log. */
    if (!is_same && p->next_event_bytes > 0) {
        http_abort(relay_request(r)->http);
        return false;
    }
    AUTO_JSON json_t *call = cell_progress_follow(p);
    peer_send_json(relay_peer(r), FRAME_JSON, call);
    return true;
}

static void write_events(relay *r, span bytes)
{
    cell_progress *p = relay_request(r)->state;
    if (p)
        bytes = cell_progress_note(p, bytes);
    relay_write(r, bytes);
    bool is_between_lines =
        p ? p->next_event_bytes == 0 : bytes.len == 0 || bytes.data[bytes.len - 1] == '\n';
    relay_keep_alive(r, SPAN("{\"type\":\"keepalive\"}\n"), is_between_lines ? KEEPALIVE_MS : 0);
}

static void abandon(relay *r)
{
    peer_send(relay_peer(r), FRAME_JSON, SPAN("{\"op\":\"" OP_ABANDON "\"}"));
}

/* These are in the query because a bridge may pass over a hint, while it refuses an
 * unknown field. */
static bool copy_hint(const api_request *request, const char *name, bool usual, error *err)
{
    bool value = usual;
    if (!api_query_bool(request, name, &value, err))
        return false;
    if (value != usual)
        json_object_set_new(request->body, name, json_boolean(value));
    return true;
}

static void execute(api_request *request)
{
    static const char *const fields[] = {"code",       "context_id", "language",     "env_vars",
                                         "timeout_ms", "detach",     "execution_id", NULL};
    static const relay_style style = {.service = SANDBOX_SUPERVISOR,
                                      .content_type = EVENT_STREAM_TYPE,
                                      .keeps_connection = true,
                                      .on_data = write_events,
                                      .on_disconnect = abandon,
                                      .on_resume = follow_again};
    error err;
    if (!api_check_fields(request->body, fields, &err) ||
        !copy_hint(request, "table_data", true, &err) ||
        !copy_hint(request, "table_files", false, &err)) {
        api_fail(request, &err);
        return;
    }
    const json_t *id = json_object_get(request->body, "execution_id");
    cell_progress *p = track_progress(request, json_string_value(id));
    if (p)
        p->attends = !json_is_true(json_object_get(request->body, "detach"));
    if (p && (!id || json_is_null(id)))
        json_object_set_new(request->body, "execution_id", json_string(p->id));
    json_object_set_new(request->body, "op", json_string(OP_EXECUTE));
    relay_start(request, &style, json_incref(request->body));
}

/* NULL if the request has been refused. */
static json_t *follow_call(api_request *request)
{
    int64_t after = 0;
    bool is_preview = false;
    error err;
    if (!api_query_integer(request, "after", 0, INT64_MAX, &after, &err) ||
        !api_query_bool(request, "preview", &is_preview, &err)) {
        api_fail(request, &err);
        return NULL;
    }
    return json_pack("{ss so sI sb}", "op", OP_FOLLOW, "execution_id",
                     json_from_text(span_of(http_param(request->http, "id"))), "after",
                     (json_int_t)after, "preview", is_preview);
}

static void follow(api_request *request)
{
    static const relay_style style = {.service = SANDBOX_SUPERVISOR,
                                      .content_type = EVENT_STREAM_TYPE,
                                      .on_data = write_events,
                                      .on_resume = follow_again};
    json_t *call = follow_call(request);
    if (!call)
        return;
    cell_progress *p = track_progress(request, http_param(request->http, "id"));
    if (p) {
        p->events = json_get_integer(call, "after", 0);
        p->is_preview = json_is_true(json_object_get(call, "preview"));
    }
    read_only_call(request, &style, call);
}

static void start_socket(api_request *request, const void *style, json_t *call, peer *connection)
{
    peer_send_json(connection, FRAME_JSON, call);
    json_decref(call);
    socket_relay_start(request, style, connection);
}

static void follow_on_socket(api_request *request)
{
    static const socket_style style = {.protocol = SOCKET_PROTOCOL, .only_sends = true};
    json_t *call = follow_call(request);
    if (call)
        read_only_call_by(request, start_socket, &style, call);
}

static void copy_query(const api_request *request, const char *name, json_t *call)
{
    const char *value = http_query(request->http, name);
    if (value && *value)
        json_object_set_new(call, name, json_from_text(span_of(value)));
}

static void list(api_request *request)
{
    static const relay_style style = {.service = SANDBOX_SUPERVISOR,
                                      .on_end = read_only_call_reply_list};
    int64_t limit = SUPERVISOR_DEFAULT_LISTED;
    error err;
    if (!api_query_integer(request, "limit", 1, SUPERVISOR_MAX_LISTED, &limit, &err)) {
        api_fail(request, &err);
        return;
    }
    json_t *call = json_pack("{ss sI}", "op", OP_EXECUTIONS, "limit", (json_int_t)limit);
    copy_query(request, "context_id", call);
    copy_query(request, "before", call);
    copy_query(request, "state", call);
    read_only_call(request, &style, call);
}

static const api_route execution_routes[] = {
    {"POST", "/execute", execute, .access = ACCESS_SANDBOX, .max_body = SUPERVISOR_MAX_CODE_BYTES},
    {"GET", "/executions", list, .access = ACCESS_SANDBOX, .takes_sleeper = true},
    {"GET", "/executions/{id}", follow, .access = ACCESS_SANDBOX, .takes_sleeper = true},
    {"GET", "/sandboxes/{sandbox}/sockets/executions/{id}", follow_on_socket,
     .access = ACCESS_SANDBOX_SOCKET, .body = BODY_STREAM},
};
API_SURFACE(execution_routes);
