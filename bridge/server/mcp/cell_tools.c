/* The tools that use a kernel: exec_cell and restart. */
#include "protocol/supervisor.h"
#include "server/mcp/tool_call.h"

static void on_events(tool_call *call, const frame *f)
{
    if (f->kind == FRAME_DATA)
        tool_call_render(call, cell_progress_note(&call->cell, f->payload), NULL);
}

static void abandon_cell(tool_call *call)
{
    peer_send(call->peer, FRAME_JSON, SPAN("{\"op\":\"" OP_ABANDON "\"}"));
}

static void follow_again(tool_call *call)
{
    tool_call_step(call, call->step, cell_progress_follow(&call->cell));
}

static void start_cell(tool_call *call)
{
    static const tool_step running = {SANDBOX_SUPERVISOR, on_events, .on_cancel = abandon_cell,
                                      .on_wake = follow_again};
    call->cell.attends = true;
    tool_call_step(call, &running,
                   json_pack("{s:s, s:s, s:O, s:s, s:I, s:b}", "op", OP_EXECUTE, "execution_id",
                             id_uuid(call->cell.id), "code",
                             json_object_get(call->arguments, "code"), "language",
                             tool_call_text(call, "language", "python").data, "timeout_ms",
                             (json_int_t)tool_call_timeout_ms(call), "table_data", false));
}

#define LANGUAGE_PARAMETER                                                                         \
    {                                                                                              \
        "language", .description = "python (the default), javascript, typescript or bash."         \
    }

const tool exec_cell_tool = {
    .name = TOOL_EXEC_CELL,
    .description =
        "Run code as a Jupyter notebook cell, in an isolated sandbox. Variables, imports and files "
        "last from call to call. Returns what the cell prints, the value of its last expression, "
        "and its charts and images. `!command` and `%pip install` work. The working folder "
        "is /home/user. Long output is cut in the middle, and saved to a file that is named.",
    .parameters =
        (const tool_parameter[]){
            {"code", "The source of the cell.", .is_required = true},
            LANGUAGE_PARAMETER,
            TOOL_TIMEOUT_PARAMETER,
            {0},
        },
    .start = start_cell,
};

static void on_restarted(tool_call *call, const frame *f)
{
    (void)f;
    rendering_note(call->output, "Restarted. The variables are gone, and the files are kept.");
    tool_call_finish(call);
}

static void on_context_found(tool_call *call, const frame *f)
{
    static const tool_step restarting = {SANDBOX_SUPERVISOR, .on_end = on_restarted};
    AUTO_JSON json_t *context = frame_json(f, NULL);
    tool_call_step(call, &restarting,
                   json_pack("{s:s, s:s?}", "op", OP_CONTEXT_RESTART, "context_id",
                             json_get_string(context, "id")));
}

static void start_restart(tool_call *call)
{
    static const tool_step finding = {SANDBOX_SUPERVISOR, .on_end = on_context_found};
    tool_call_step(call, &finding,
                   json_pack("{s:s, s:s}", "op", OP_CONTEXT_GET, "language",
                             tool_call_text(call, "language", "python").data));
}

const tool restart_tool = {
    .name = "restart",
    .description =
        "Restart a language's interpreter, which clears all its variables. Files and "
        "installed packages stay. Use it for a clean start, or after upgrading a package.",
    .parameters = (const tool_parameter[]){LANGUAGE_PARAMETER, {0}},
    .start = start_restart,
};
