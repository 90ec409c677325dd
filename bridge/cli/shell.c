/* `cellbridge shell`: bash in a sandbox, through E2B's process service. */
#include "base/base64.h"
#include "base/file.h"
#include "base/json.h"
#include "cli/shell_input.h"
#include "command/interrupt.h"
#include "ipc/envelope.h"
#include "ipc/event.h"

#define MAX_MESSAGE_BYTES (16 * MIB)

typedef struct {
    client *bridge;
    const json_t *sandbox;
    bool is_terminal;
    buffer received;
    shell_input *input;
    int64_t pid;
    bool has_ended;
    int status;
} session;

/* Steps into the one member of an object, as each level of the service's messages has. */
static bool enter_member(json_scan *scan, json_slice *name)
{
    return json_scan_enter(scan, '{') && json_scan_next_member(scan, name);
}

static bool print_output(json_scan *data, error *err)
{
    json_slice stream, value;
    if (!enter_member(data, &stream) || !json_scan_value(data, &value))
        return true;
    AUTO_BUFFER buffer text = {0};
    AUTO_BUFFER buffer bytes = {0};
    json_slice_decode(value, &text);
    if (!base64_decode(&bytes, buffer_span(&text)))
        return error_set(err, ERR_INVALID, "the sandbox sent output that is not base64");
    return file_write_all(json_slice_is(stream, "stderr") ? STDERR_FILENO : STDOUT_FILENO,
                          buffer_span(&bytes), err);
}

/* Output is the bulk of a stream, so no tree is built. */
static bool take_message(session *s, span text, error *err)
{
    json_scan scan = json_scan_begin(text);
    json_slice name;
    if (!enter_member(&scan, &name))
        return true;
    if (json_slice_is(name, "error")) {
        AUTO_BUFFER buffer failure = {0};
        event_string(scan.rest, "message", &failure);
        return error_set(err, ERR_INTERNAL, "%s", buffer_string(&failure));
    }
    if (!enter_member(&scan, &name))
        return true;
    if (json_slice_is(name, "start") && !s->input) {
        s->pid = json_slice_integer(json_scan_member(scan.rest, "pid"), 0);
        s->input = shell_input_start(s->bridge, s->sandbox, s->pid, s->is_terminal, err);
        return s->input != NULL;
    }
    if (json_slice_is(name, "end")) {
        s->has_ended = true;
        s->status = (uint8_t)json_slice_integer(json_scan_member(scan.rest, "exitCode"), 0);
    }
    return !json_slice_is(name, "data") || print_output(&scan, err);
}

static bool on_data(void *data, span bytes, error *err)
{
    session *s = data;
    buffer_add(&s->received, bytes);
    while (s->received.len > 0) {
        /* The last envelope differs only in its flag, and its content says that it is the last. */
        s->received.data[0] &= ~ENVELOPE_END_OF_STREAM;
        span message;
        envelope_outcome outcome =
            envelope_open(buffer_span(&s->received), MAX_MESSAGE_BYTES, &message, err);
        if (outcome != ENVELOPE_WHOLE)
            return outcome == ENVELOPE_PARTIAL;
        if (!take_message(s, message, err))
            return false;
        buffer_consume(&s->received, ENVELOPE_HEADER_LEN + message.len);
    }
    return true;
}

static void write_start_request(buffer *out, const char *command, bool is_terminal)
{
    json_t *arguments = command
                            ? json_pack("[s, s, o]", "-l", "-c", json_from_text(span_of(command)))
                            : json_pack("[s]", "-l");
    AUTO_JSON json_t *start =
        json_pack("{s:{s:s, s:o, s:{s:s*}}, s:o*}", "process", "cmd", "/bin/bash", "args",
                  arguments, "envs", "TERM", is_terminal ? getenv("TERM") : NULL, "pty",
                  is_terminal ? shell_input_terminal() : NULL);
    AUTO_BUFFER buffer message = {0};
    json_write(&message, start);
    envelope_append(out, ENVELOPE_MESSAGE, buffer_span(&message));
}

static bool run_session(session *s, const cli_args *args, error *err)
{
    AUTO_BUFFER buffer body = {0};
    write_start_request(&body, cli_value(args, "command"), s->is_terminal);
    /* E2B's way to name a user: "root:" as Basic credentials. */
    const char *as_root = cli_flag(args, "root") ? "Authorization: Basic cm9vdDo=" : NULL;
    client_request request = {
        .method = "POST",
        .path = "/process.Process/Start",
        .sandbox = s->sandbox,
        .headers = (const char *[]){"Content-Type: application/connect+json",
                                    "Keepalive-Ping-Interval: 50", as_root, NULL},
        .bytes = buffer_span(&body),
        .on_data = on_data,
        .is_cancelled = interrupt_is_pending,
        .data = s,
    };
    bool ok = client_send(s->bridge, &request, err);
    shell_input_stop(s->input);
    buffer_release(&s->received);
    return ok && (s->has_ended || error_set(err, ERR_UNAVAILABLE, "the shell's output broke off"));
}

static int run_shell(const cli_args *args, error *err)
{
    AUTO_CLIENT client *c = client_open(args, err);
    AUTO_JSON json_t *sandbox = c ? client_connect(c, cli_operand(args, 0), err) : NULL;
    if (!sandbox)
        return CLI_FAILED;
    interrupt_defer();
    session s = {c, sandbox, .is_terminal = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO)};
    if (run_session(&s, args, err))
        return s.status;

    if (s.pid && !s.has_ended) {
        AUTO_JSON json_t *signal = json_pack("{s:{s:I}, s:s}", "process", "pid", (json_int_t)s.pid,
                                             "signal", "SIGNAL_SIGKILL");
        error ignored = {0};
        json_decref(
            client_call(c, sandbox, "POST", "/process.Process/SendSignal", signal, &ignored));
    }
    return CLI_FAILED;
}

static const cli_option options[] = {
    {"command", "COMMAND", .help = "run this, in place of an interactive shell", .letter = 'c'},
    {"root", .help = "as the sandbox's root user"},
    {0},
};

static const cli_example examples[] = {
    {"Look around", "cellbridge shell $id"},
    {"Run one command", "cellbridge shell $id -c 'pip list'"},
    {0},
};

CLI_COMMAND(shell_command, .name = "shell", .operands = "SANDBOX",
            .summary = "Open a shell in a sandbox, or run one command there",
            .description = "It gets a terminal if standard input and output are one, and pipes if "
                           "not. The exit status is the shell's, or 255 if a signal ended it.",
            .group = CLI_GROUP_RUN, .options = options, .examples = examples, .calls_bridge = true,
            .run = run_shell);
