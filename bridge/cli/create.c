/* `cellbridge create` and `fork`: the two ways to get a sandbox that lasts. */
#include "base/json.h"
#include "cli/new_sandbox.h"
#include "cli/not_kept.h"
#include "cli/units.h"
#include "command/terminal.h"

enum { MAX_FORKS = 1000 };

#define TIMEOUT_OPTION                                                                             \
    {                                                                                              \
        "timeout", "TIME", .help = "put it to sleep after this long: 90s, 15m, 12h [never]"        \
    }

static bool add_timeout(const cli_args *args, json_t *request, error *err)
{
    int64_t seconds = 0;
    const char *text = cli_value(args, "timeout");
    if (text && !units_parse_duration(text, &seconds, err))
        return false;
    json_object_set_new(request, "timeout", json_integer(seconds));
    return true;
}

static int run_create(const cli_args *args, error *err)
{
    AUTO_JSON json_t *request = new_sandbox_request(args, err);
    AUTO_JSON json_t *metadata = request ? cli_pairs(args, "metadata", err) : NULL;
    if (!metadata || !add_timeout(args, request, err))
        return CLI_USAGE;
    json_object_set(request, "metadata", metadata);
    if (cli_flag(args, "auto-resume"))
        json_object_set_new(request, "autoResume", json_pack("{s:b}", "enabled", true));

    AUTO_CLIENT client *c = client_open(args, err);
    AUTO_JSON json_t *sandbox = c ? new_sandbox_create(c, request, err) : NULL;
    return cli_print_made(args, sandbox, "sandboxID");
}

static const cli_option create_options[] = {
    NEW_SANDBOX_OPTIONS,
    {"metadata", "NAME=VALUE", .help = "a label to find it by", .letter = 'm', .repeats = true},
    TIMEOUT_OPTION,
    {"auto-resume", .help = "let any request wake it"},
    {0},
};

static const cli_example create_examples[] = {
    {"Keep variables between cells",
     "id=$(cellbridge create) && cellbridge exec -s $id -c 'x = 1'"},
    {"A larger one, with a label", "cellbridge create --cpus 2 --memory 4096 -m job=nightly"},
    {0},
};

CLI_COMMAND(create_command, .name = "create", .summary = "Make a sandbox and print its id",
            .description = "The sandbox keeps its files and variables until it is killed.",
            .group = CLI_GROUP_SANDBOXES, .options = create_options, .examples = create_examples,
            .has_json = true, .calls_bridge = true, .run = run_create);

static int run_fork(const cli_args *args, error *err)
{
    int64_t count = 1;
    if (!cli_integer(args, "count", 1, MAX_FORKS, &count, err))
        return CLI_USAGE;
    AUTO_JSON json_t *request = json_pack("{s:I, s:o*}", "count", (json_int_t)count, "freshSeeds",
                                          cli_flag(args, "fresh-seeds") ? json_true() : NULL);
    if (!add_timeout(args, request, err))
        return CLI_USAGE;

    AUTO_CLIENT client *c = client_open(args, err);
    AUTO_JSON json_t *forks =
        c ? client_call_sandbox(c, "POST", cli_operand(args, 0), "/fork", request, err) : NULL;
    if (!forks)
        return CLI_FAILED;
    not_kept_report(cli_operand(args, 0), json_array_get(forks, 0));
    if (cli_flag(args, "json"))
        cli_print_json(forks);

    int status = CLI_OK;
    size_t index;
    json_t *outcome;
    json_array_foreach (forks, index, outcome) {
        const char *id = json_get_string(json_object_get(outcome, "sandbox"), "sandboxID");
        if (!id) {
            terminal_say("cellbridge fork: copy %zu failed: %s", index + 1,
                         json_get_string(json_object_get(outcome, "error"), "message"));
            status = CLI_FAILED;
        } else if (!cli_flag(args, "json")) {
            puts(id);
        }
    }
    return status;
}

static const cli_option fork_options[] = {
    {"count", "N", .help = "how many copies [1]", .letter = 'n'},
    {"fresh-seeds", .help = "let each copy draw random numbers of its own"},
    TIMEOUT_OPTION,
    {0},
};

static const cli_example fork_examples[] = {
    {"Try four ideas from the same state", "cellbridge fork -n 4 $id"},
    {0},
};

CLI_COMMAND(fork_command, .name = "fork", .operands = "SANDBOX",
            .summary = "Copy a sandbox's files and Python variables",
            .description = "Prints the id of each copy. The original is left as it was.",
            .group = CLI_GROUP_SANDBOXES, .options = fork_options, .examples = fork_examples,
            .has_json = true, .calls_bridge = true, .run = run_fork);
