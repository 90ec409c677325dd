/* `cellbridge serve` and `stop`. The process becomes cellbridge-server, so that a bridge does not
 * hold the memory of libcurl and its many libraries. */
#include "cli/self.h"
#include "command/args.h"
#include "command/server_options.h"

static int become_server(const cli_args *args, error *err)
{
    self_become(SELF_SERVER, args_words(args), err);
    return CLI_FAILED;
}

static const cli_example serve_examples[] = {
    {"Serve this machine", "cellbridge serve"},
    {"Let sandboxes reach a database on the local network",
     "cellbridge serve --open-network 10.1.2.3/32"},
    {0},
};

CLI_COMMAND(serve_command, .name = "serve", .summary = "Run the bridge",
            .description = "Serves the HTTP API until it gets SIGINT or SIGTERM. Sandboxes outlive "
                           "it, and the next bridge on the same state folder takes them over.\n"
                           "The API key is $CELLBRIDGE_API_KEY, or one that is made once and kept "
                           "in the state folder. Log lines go to standard error, as JSON.",
            .group = CLI_GROUP_BRIDGE, .options = serve_options, .examples = serve_examples,
            .run = become_server);

static const cli_example stop_examples[] = {
    {"Stop everything, and keep files and variables", "cellbridge stop"},
    {0},
};

CLI_COMMAND(stop_command, .name = "stop", .summary = "Stop the bridge and all its sandboxes",
            .description = "Ends the server, if one is running, hibernates every sandbox and waits "
                           "until no process is left. Files and Python variables are kept, and "
                           "what could not be is named. After the next `cellbridge serve`, "
                           "connecting to a sandbox wakes it.",
            .group = CLI_GROUP_BRIDGE, .options = stop_options, .examples = stop_examples,
            .run = become_server);
