/* The calls that run cells and read what they wrote. */
#include "protocol/supervisor.h"
#include "supervisor/call.h"
#include "supervisor/log/queries.h"

#include <uuid/uuid.h>

#define MAX_TIMEOUT_MS (INT64_C(1) << 53)

static bool read_cell(const json_t *request, cell *out, error *err)
{
    const json_t *code = json_object_get(request, "code");
    if (!json_is_string(code))
        return error_set(err, ERR_INVALID, "code must be a string");
    json_t *env_vars = NULL;
    *out = (cell){.code = {json_string_value(code), json_string_length(code)},
                  .wants_table_data = true};
    if (!json_field_env(request, "env_vars", &env_vars, err) ||
        !json_field_integer(request, "timeout_ms", 0, MAX_TIMEOUT_MS, &out->timeout_ms, err) ||
        !json_field_bool(request, "table_data", &out->wants_table_data, err) ||
        !json_field_bool(request, "table_files", &out->wants_table_files, err) ||
        !json_field_string(request, "execution_id", &out->execution_id, err))
        return false;
    out->env_vars = env_vars;
    uuid_t parsed;
    if (out->execution_id && uuid_parse(out->execution_id, parsed) != 0)
        return error_set(err, ERR_INVALID, "execution_id must be a UUID");
    return true;
}

static void abandon(void *data, log_position begin)
{
    const context_list *contexts = data;
    for (context *ctx = context_list_next(contexts, NULL); ctx;
         ctx = context_list_next(contexts, ctx))
        queue_abandon(ctx, begin);
}

static void await_next_call(void *data, peer *p)
{
    call_await_next(data, p);
}

static void stream_events(call *c, const follow_request *request)
{
    uv_loop_t *loop = call_loop(c);
    history *h = context_list_history(call_contexts(c));
    follower_start(loop, h, call_take_peer(c), request);
}

static bool submit(const call *c, follow_request *request, error *err)
{
    cell submitted;
    bool detach = false;
    if (!read_cell(call_request(c), &submitted, err) ||
        !json_field_bool(call_request(c), "detach", &detach, err))
        return false;
    *request = (follow_request){.on_abandon = detach ? NULL : abandon,
                                .on_ended = await_next_call,
                                .data = call_contexts(c)};
    /* A caller that lost its connection may send the same cell again, and it runs only once. */
    if (submitted.execution_id)
        request->begin =
            history_find(context_list_history(call_contexts(c)), submitted.execution_id);
    if (request->begin)
        return true;
    context *ctx = call_context(c, err);
    return ctx && submission_from_caller(ctx, &submitted, &request->begin, err);
}

static void execute(call *c)
{
    error err;
    follow_request request;
    if (submit(c, &request, &err))
        stream_events(c, &request);
    else
        call_fail(c, &err);
}
SUPERVISOR_OP(OP_EXECUTE, execute);

static void follow(call *c)
{
    error err;
    follow_request request;
    if (!query_read_follow(context_list_history(call_contexts(c)), call_request(c), &request,
                           &err)) {
        call_fail(c, &err);
        return;
    }
    request.on_abandon = json_is_true(json_object_get(call_request(c), "attends")) ? abandon : NULL;
    request.data = call_contexts(c);
    stream_events(c, &request);
}
SUPERVISOR_OP(OP_FOLLOW, follow);

static void list(call *c)
{
    error err;
    json_t *result =
        query_executions(context_list_history(call_contexts(c)), call_request(c), &err);
    if (result)
        call_reply(c, result);
    else
        call_fail(c, &err);
}
SUPERVISOR_OP(OP_EXECUTIONS, list);
