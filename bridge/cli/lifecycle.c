/* `cellbridge kill`, `pause`, `resume` and `hibernate`: one request for each sandbox named. */
#include "base/json.h"
#include "cli/client.h"
#include "cli/not_kept.h"
#include "command/terminal.h"

typedef struct {
    const char *command;
    const char *method;
    const char *suffix;
    bool wakes;
} change;

static json_t *request_change(client *c, const change *how, const char *id, error *err)
{
    return how->wakes ? client_connect(c, id, err)
                      : client_call_sandbox(c, how->method, id, how->suffix, NULL, err);
}

/* One failure does not stop the others. `replies` may be NULL; it gets each reply by id. */
static int change_each(const cli_args *args, change how, json_t *replies, error *err)
{
    AUTO_CLIENT client *c = client_open(args, err);
    if (!c)
        return CLI_FAILED;
    int status = CLI_OK;
    const char *id;
    for (size_t i = 0; (id = cli_operand(args, i)); i++) {
        error failure = {0};
        AUTO_JSON json_t *reply = request_change(c, &how, id, &failure);
        if (reply) {
            not_kept_report(id, reply);
            json_object_set(replies, id, reply);
        } else {
            terminal_say("cellbridge %s: %s", how.command, failure.message);
            status = CLI_FAILED;
        }
    }
    return status;
}

static int run_kill(const cli_args *args, error *err)
{
    return change_each(args, (change){"kill", "DELETE", .suffix = ""}, NULL, err);
}

static int run_pause(const cli_args *args, error *err)
{
    return change_each(args, (change){"pause", "POST", .suffix = "/pause"}, NULL, err);
}

static int run_resume(const cli_args *args, error *err)
{
    return change_each(args, (change){"resume", .wakes = true}, NULL, err);
}

static int run_hibernate(const cli_args *args, error *err)
{
    AUTO_JSON json_t *replies = json_object();
    int status =
        change_each(args, (change){"hibernate", "POST", .suffix = "/hibernate"}, replies, err);
    if (cli_flag(args, "json"))
        cli_print_json(replies);
    return status;
}

static const cli_example kill_examples[] = {{"Delete one sandbox", "cellbridge kill $id"}, {0}};

CLI_COMMAND(kill_command, .name = "kill", .operands = "SANDBOX...",
            .summary = "End sandboxes and delete their files", .group = CLI_GROUP_SANDBOXES,
            .examples = kill_examples, .calls_bridge = true, .run = run_kill);

static const cli_example pause_examples[] = {
    {"Stop it using the processor", "cellbridge pause $id"},
    {0},
};

CLI_COMMAND(pause_command, .name = "pause", .operands = "SANDBOX...",
            .summary = "Freeze sandboxes, keeping everything",
            .description = "Running cells and commands stand still until `cellbridge resume`.",
            .group = CLI_GROUP_SANDBOXES, .examples = pause_examples, .calls_bridge = true,
            .run = run_pause);

static const cli_example resume_examples[] = {{"Carry on", "cellbridge resume $id"}, {0}};

CLI_COMMAND(resume_command, .name = "resume", .operands = "SANDBOX...",
            .summary = "Wake paused or hibernated sandboxes", .group = CLI_GROUP_SANDBOXES,
            .examples = resume_examples, .calls_bridge = true, .run = run_resume);

static const cli_example hibernate_examples[] = {
    {"Free its memory until it is next used", "cellbridge hibernate $id"},
    {0},
};

CLI_COMMAND(
    hibernate_command, .name = "hibernate", .operands = "SANDBOX...",
    .summary = "Save sandboxes to disk and free their memory",
    .description =
        "Files and Python variables are kept, and processes end. Whatever "
        "could not be kept is named on standard error. Under gVisor, every process is kept.",
    .group = CLI_GROUP_SANDBOXES, .examples = hibernate_examples, .has_json = true,
    .calls_bridge = true, .run = run_hibernate);
