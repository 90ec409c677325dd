/* `cellbridge mcp`: MCP on standard input and output. The bridge's /mcp does all the work. */
#include "base/lines.h"
#include "cli/mcp_relay.h"
#include "cli/new_sandbox.h"
#include "command/interrupt.h"
#include "templates/template.h"

enum { READ_BYTES = 64 * 1024 };

typedef struct {
    client *bridge;
    mcp_relay *relay;
    const char *template_name;
    bool template_is_ready;
} stdio_server;

static void take_line(stdio_server *server, span line)
{
    if (line.len == 0 || span_is(line, "\r"))
        return;
    AUTO_MCP_MESSAGE mcp_message message = {0};
    json_t *refusal = mcp_message_parse(line, &message);

    /* A first build outlasts a host's patience with `initialize`, so it waits for a tool call. */
    error err;
    bool may_call_tool = mcp_message_tool_name(&message) || mcp_message_is_batch(&message);
    if (!refusal && may_call_tool && !server->template_is_ready &&
        !(server->template_is_ready =
              new_sandbox_prepare(server->bridge, server->template_name, &err)))
        refusal = mcp_failure(&message, MCP_INTERNAL_ERROR, "%s", err.message);

    if (refusal)
        mcp_relay_print(refusal);
    else if (mcp_message_is_request(&message))
        mcp_relay_send(server->relay, &message);
    else
        mcp_relay_cancel(server->relay, mcp_message_cancels(&message));
}

static bool serve_input(stdio_server *server, error *err)
{
    AUTO_LINES lines input = {0};
    for (ssize_t len = 1; len > 0 && !interrupt_is_pending(NULL);) {
        len = read(STDIN_FILENO, buffer_reserve(&input.pending, READ_BYTES), READ_BYTES);
        if (len < 0)
            return error_errno(err, errno, "read standard input");
        input.pending.len += len;
        if (len == 0)
            buffer_add_text(&input.pending, "\n");
        for (span line; lines_next(&input, &line);)
            take_line(server, line);
    }
    return true;
}

static int run_mcp(const cli_args *args, error *err)
{
    const char *scope_name = cli_value(args, "sandbox");
    const char *chosen_template = cli_value(args, "template");
    if (scope_name && !*scope_name) {
        error_set(err, ERR_INVALID, "--sandbox is empty");
        return CLI_USAGE;
    }
    AUTO_JSON json_t *mounts = mount_option_read(args, err);
    if (!mounts)
        return CLI_USAGE;
    /* A named sandbox is meant to last, which one on a private bridge would not. */
    AUTO_CLIENT client *c = scope_name ? client_open(args, err)
                                       : client_open_or_start(args, FOR_MANY_KERNELS, mounts, err);
    if (!c)
        return CLI_FAILED;
    interrupt_defer();
    stdio_server server = {c,
                           .template_name = chosen_template ? chosen_template : TEMPLATE_DEFAULT};
    server.relay =
        mcp_relay_new(c, scope_name, server.template_name, cli_value(args, "isolation"), mounts);
    bool served = serve_input(&server, err);
    mcp_relay_free(server.relay);
    return served ? CLI_OK : CLI_FAILED;
}

static const cli_option options[] = {
    {"sandbox", "SANDBOX",
     .help = "an id, to confine the model to that sandbox; or a name, to keep its work",
     .letter = 's'},
    {"template", "NAME", .help = "what new sandboxes are made from [data-analysis]", .letter = 't'},
    {"isolation", "KIND", .help = "namespaces, or gvisor for a kernel of its own"},
    MOUNT_OPTION,
    {0},
};

static const cli_example examples[] = {
    {"The entry in an MCP host's settings", "{\"command\": \"cellbridge\", \"args\": [\"mcp\"]}"},
    {0},
};

CLI_COMMAND(mcp_command, .name = "mcp", .summary = "Serve MCP on standard input and output",
            .description = "Gives a model tools to run cells and commands, and to read and write "
                           "files, in a sandbox of its own. If no bridge is running, a private one "
                           "is started, and its sandboxes end with this process.",
            .group = CLI_GROUP_CONNECT, .options = options, .examples = examples,
            .calls_bridge = true, .run = run_mcp);
