/* The run_command tool. call->scratch holds the tag by which the command can be found again, and
 * call->pid its process's id until it has ended. */
#include "base/id.h"
#include "base/source_text.h"
#include "ipc/event.h"
#include "server/mcp/tool_call.h"

enum { ENDED = -1 };

static void on_event(tool_call *call, const frame *f)
{
    span event = json_scan_member(f->payload, "event").text;
    span data = json_scan_member(event, "data").text;
    AUTO_BUFFER buffer text = {0};
    span start = json_scan_member(event, "start").text;
    if (start.len > 0 || json_scan_member(event, "end").text.len > 0)
        call->pid = json_slice_integer(json_scan_member(start, "pid"), ENDED);
    bool is_stdout = event_bytes(data, "stdout", &text);
    if (is_stdout || event_bytes(data, "stderr", &text)) {
        rendering_write(call->output, is_stdout ? SCREEN_STDOUT : SCREEN_STDERR,
                        buffer_span(&text));
    } else if (event_string(json_scan_member(event, "end").text, "error", &text)) {
        rendering_note(call->output, "[%s]", buffer_string(&text));
        call->has_failed = true;
    }
}

/* A command outlives its connection, so it takes another call to stop one. */
static void kill_command(tool_call *call)
{
    tool_call_tell_init(call, "process.Process/SendSignal",
                        json_pack("{s:{s:s}, s:s}", "process", "tag", buffer_string(&call->scratch),
                                  "signal", "SIGNAL_SIGKILL"));
}

static void follow_again(tool_call *call)
{
    AUTO_JSON json_t *message = json_pack("{s:{s:I}}", "process", "pid", (json_int_t)call->pid);
    if (call->pid == ENDED)
        tool_call_finish(call);
    else if (tool_call_step(
                 call, call->step,
                 json_pack("{s:s, s:b}", "op", "process.Process/Connect", "resumes", true)))
        peer_send_json(call->peer, FRAME_DATA, message);
}

static void start_command(tool_call *call)
{
    static const tool_step running = {SANDBOX_INIT, on_event, .on_cancel = kill_command,
                                      .on_wake = follow_again};
    char tag[ID_UUID_SIZE];
    buffer_add_text(&call->scratch, id_uuid(tag));
    AUTO_BUFFER buffer command = {0};
    source_text_add(&command, tool_call_text(call, "command", ""));
    json_t *start =
        json_pack("{s:{s:s, s:[s, s, o]}, s:b, s:s}", "process", "cmd", "/bin/bash", "args", "-l",
                  "-c", json_from_text(buffer_span(&command)), "stdin", false, "tag", tag);
    tool_call_ask_init(call, &running, "process.Process/Start", start);
}

const tool run_command_tool = {
    .name = "run_command",
    .description =
        "Run a bash command in the sandbox, in /home/user, and return its output. It shares files "
        "and packages with exec_cell; its own folder and variables do not carry over. To leave a "
        "server running, detach it: `setsid server >server.log 2>&1 &`.",
    .parameters =
        (const tool_parameter[]){
            {"command", "The command line.", .is_required = true},
            TOOL_TIMEOUT_PARAMETER,
            {0},
        },
    .start = start_command,
};
