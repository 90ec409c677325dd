/* The tools that use a kernel: exec_cell and restart. */
#include "ipc/event.h"
#include "protocol/supervisor.h"
#include "server/mcp/tool_call.h"

#include <inttypes.h>

/* Of a longer event only the start is read. What is shown comes before a chart's bulky data. */
#define MAX_EVENT_BYTES (17 * MIB)

enum { MAX_FILES_NAMED = 20 };

static void add_result(transcript *output, span event)
{
    AUTO_BUFFER buffer content = {0};
    if (event_bytes(event, "png", &content))
        transcript_add_image(output, "image/png", buffer_span(&content));
    else if (event_bytes(event, "jpeg", &content))
        transcript_add_image(output, "image/jpeg", buffer_span(&content));
    else if (event_result_text(event, &content))
        transcript_add_line(output, buffer_span(&content));
    else
        transcript_note(output, "[a result that cannot be shown as text, PNG or JPEG]");
}

static void add_ending(transcript *output, span event)
{
    AUTO_BUFFER buffer files = {0};
    if (event_changed_files(event, MAX_FILES_NAMED, NULL, NULL, &files))
        transcript_note(output, "[files written: %s]", buffer_string(&files));
    AUTO_BUFFER buffer notice = {0};
    buffer_add_text(&notice, "[Before this cell: ");
    bool has_notice = event_string(event, "notice", &notice);
    buffer_add_text(&notice, "]");
    json_slice variables = json_scan_member(event, "variables");
    if (has_notice)
        transcript_add_line(output, buffer_span(&notice));
    else if (json_slice_is(variables, "lost"))
        transcript_note(output, "[all variables were lost]");
    else if (json_slice_is(variables, "restored"))
        transcript_note(output, "[variables went back to after cell %" PRId64 "]",
                        json_slice_integer(json_scan_member(event, "restored_to"), 0));
}

static void take_event(tool_call *call, span event)
{
    AUTO_BUFFER buffer text = {0};
    json_slice type = json_scan_member(event, "type");
    if (json_slice_is(type, "stdout") || json_slice_is(type, "stderr")) {
        event_string(event, "text", &text);
        transcript_add(&call->output, buffer_span(&text));
    } else if (json_slice_is(type, "result")) {
        add_result(&call->output, event);
    } else if (json_slice_is(type, "clear_output")) {
        transcript_release(&call->output);
    } else if (json_slice_is(type, "error")) {
        call->has_failed = true;
        event_error_text(event, &text);
        transcript_add_line(&call->output, buffer_span(&text));
    } else if (json_slice_is(type, "end_of_execution")) {
        add_ending(&call->output, event);
    }
}

/* call->scratch holds the start of the event that is arriving. */
static void on_events(tool_call *call, const frame *f)
{
    for (span rest = f->payload; f->kind == FRAME_DATA && rest.len > 0;) {
        const char *line_end = memchr(rest.data, '\n', rest.len);
        span piece = span_head(rest, line_end ? (size_t)(line_end - rest.data) : rest.len);
        buffer_add(&call->scratch, span_head(piece, MAX_EVENT_BYTES - call->scratch.len));
        if (line_end) {
            take_event(call, buffer_span(&call->scratch));
            buffer_clear(&call->scratch);
        }
        rest = span_after(rest, piece.len + 1);
    }
}

static void abandon_cell(tool_call *call)
{
    peer_send(call->peer, FRAME_JSON, SPAN("{\"op\":\"" OP_ABANDON "\"}"));
}

static void start_cell(tool_call *call)
{
    static const tool_step running = {SANDBOX_SUPERVISOR, on_events, .on_cancel = abandon_cell};
    tool_call_step(call, &running,
                   json_pack("{s:s, s:O, s:s, s:I, s:b}", "op", OP_EXECUTE, "code",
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
        "and matplotlib charts as images. `!command` and `%pip install` work. The working folder "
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
    transcript_note(&call->output, "Restarted. The variables are gone, and the files are kept.");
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
