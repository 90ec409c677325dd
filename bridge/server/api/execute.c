/* /execute and /executions. The supervisor writes the events; here they are only relayed. */
#include "protocol/supervisor.h"
#include "server/api/read_only_call.h"

#define EVENT_STREAM_TYPE "application/x-ndjson"

enum { KEEPALIVE_MS = 5000 };

static void write_events(relay *r, span bytes)
{
    relay_write(r, bytes);
    bool is_between_lines = bytes.len == 0 || bytes.data[bytes.len - 1] == '\n';
    relay_keep_alive(r, SPAN("{\"type\":\"keepalive\"}\n"), is_between_lines ? KEEPALIVE_MS : 0);
}

static void abandon(relay *r)
{
    peer_send(relay_peer(r), FRAME_JSON, SPAN("{\"op\":\"" OP_ABANDON "\"}"));
}

/* It is in the query because a bridge may pass over a hint, while it refuses an unknown field. */
static bool copy_table_hint(const api_request *request, error *err)
{
    bool is_wanted = true;
    if (!api_query_bool(request, "table_data", &is_wanted, err))
        return false;
    if (!is_wanted)
        json_object_set_new(request->body, "table_data", json_false());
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
                                      .on_disconnect = abandon};
    error err;
    if (!api_check_fields(request->body, fields, &err) || !copy_table_hint(request, &err)) {
        api_fail(request, &err);
        return;
    }
    json_object_set_new(request->body, "op", json_string(OP_EXECUTE));
    relay_start(request, &style, json_incref(request->body));
}

static void follow(api_request *request)
{
    static const relay_style style = {
        .service = SANDBOX_SUPERVISOR, .content_type = EVENT_STREAM_TYPE, .on_data = write_events};
    int64_t after = 0;
    error err;
    if (!api_query_integer(request, "after", 0, INT64_MAX, &after, &err)) {
        api_fail(request, &err);
        return;
    }
    read_only_call(request, &style,
                   json_pack("{ss so sI}", "op", OP_FOLLOW, "execution_id",
                             json_from_text(span_of(http_param(request->http, "id"))), "after",
                             (json_int_t)after));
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
    read_only_call(request, &style, call);
}

static const api_route execution_routes[] = {
    {"POST", "/execute", execute, .access = ACCESS_SANDBOX, .max_body = SUPERVISOR_MAX_CODE_BYTES},
    {"GET", "/executions", list, .access = ACCESS_SANDBOX, .takes_sleeper = true},
    {"GET", "/executions/{id}", follow, .access = ACCESS_SANDBOX, .takes_sleeper = true},
};
API_SURFACE(execution_routes, .refuse = NULL);
