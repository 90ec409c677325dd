/* The run_command tool. call->scratch holds the tag by which the command can be found again. */
#include "base/id.h"
#include "base/source_text.h"
#include "ipc/event.h"
#include "server/mcp/tool_call.h"

static void on_event(tool_call *call, const frame *f)
{
    if (!command_progress_note(&call->command, f))
        return;
    span event = json_scan_member(f->payload, "event").text;
    span data = json_scan_member(event, "data").text;
    AUTO_BUFFER buffer text = {0};
    bool is_stdout = event_bytes(data, "stdout", &text);
    if (is_stdout || event_bytes(data, "stderr", &text)) {
        rendering_write(call->output, is_stdout ? SCREEN_STDOUT : SCREEN_STDERR,
                        buffer_span(&text));
    } else if (event_string(json_scan_member(event, "end").text, "error", &text)) {
        rendering_note(call->output, "[%s]", buffer_string(&text));
        call->has_failed = true;
    }
}

static void on_end(tool_call *call, const frame *f)
{
    (void)f;
    command_progress_leave(&call->command, call->peer);
    tool_call_finish(call);
}

/* A command outlives its connection, so it takes another call to stop one. */
static void kill_command(tool_call *call)
{
    command_progress_leave(&call->command, call->peer);
    tool_call_tell_init(call, "process.Process/SendSignal",
                        json_pack("{s:{s:s}, s:s}", "process", "tag", buffer_string(&call->scratch),
                                  "signal", "SIGNAL_SIGKILL"));
}

static void follow_again(tool_call *call)
{
    if (call->command.has_ended)
        tool_call_finish(call);
    else if (tool_call_step(call, call->step, command_progress_opening(&call->command)))
        command_progress_send_message(&call->command, call->peer);
}

static void start_command(tool_call *call)
{
    static const tool_step running = {SANDBOX_INIT, on_event, on_end, .on_cancel = kill_command,
                                      .on_wake = follow_again};
    call->command.is_resumable = sandbox_saves_memory(call->sandbox);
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
