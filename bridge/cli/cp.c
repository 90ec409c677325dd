/* `cellbridge cp`. */
#include "base/alloc.h"
#include "base/json.h"
#include "cli/copy.h"
#include "command/interrupt.h"

/* The id in "SANDBOX:PATH"; empty for a local path. As with scp, "./a:b" is local. */
static span sandbox_of(const char *operand)
{
    size_t len = strspn(operand, "abcdefghijklmnopqrstuvwxyz0123456789");
    return (span){operand, operand[len] == ':' ? len : 0};
}

static const char *path_of(const char *operand)
{
    size_t id_len = sandbox_of(operand).len;
    const char *path = id_len ? operand + id_len + 1 : operand;
    return *path ? path : "./";
}

/* Finds the one sandbox that is named: by the target alone, or by all the sources. */
static bool find_sandbox(const cli_args *args, size_t source_count, span *id, error *err)
{
    span source = sandbox_of(cli_operand(args, 0));
    span target = sandbox_of(cli_operand(args, source_count));
    if ((source.len > 0) == (target.len > 0))
        return error_set(err, ERR_INVALID, "exactly one side must be SANDBOX:PATH");
    for (size_t i = 1; i < source_count; i++) {
        if (!span_equal(sandbox_of(cli_operand(args, i)), source))
            return error_set(err, ERR_INVALID, "the sources must all be in one place");
    }
    *id = source.len ? source : target;
    return true;
}

static int run_cp(const cli_args *args, error *err)
{
    size_t source_count = 1;
    while (cli_operand(args, source_count + 1))
        source_count++;
    for (size_t i = 0; i <= source_count; i++) {
        if (!*cli_operand(args, i)) {
            error_format(err, ERR_INVALID, "a path is empty");
            return CLI_USAGE;
        }
    }
    span named;
    if (!find_sandbox(args, source_count, &named, err))
        return CLI_USAGE;

    AUTO_FREE char *id = xstrndup(named.data, named.len);
    AUTO_CLIENT client *c = client_open(args, err);
    AUTO_JSON json_t *sandbox = c ? client_connect(c, id, err) : NULL;
    if (!sandbox)
        return CLI_FAILED;

    interrupt_defer();
    const copier between = {c, sandbox, .shows_progress = !cli_flag(args, "quiet")};
    const char *last = cli_operand(args, source_count);
    bool needs_slash = source_count > 1 && strcmp(last, "-") != 0;
    AUTO_FREE char *target = xasprintf("%s%s", path_of(last), needs_slash ? "/" : "");
    for (size_t i = 0; i < source_count; i++) {
        const char *source = path_of(cli_operand(args, i));
        if (!(sandbox_of(last).len ? copy_in : copy_out)(&between, source, target, err))
            return CLI_FAILED;
    }
    return CLI_OK;
}

static const cli_option options[] = {
    {"quiet", .help = "show no progress bar", .letter = 'q'},
    {0},
};

static const cli_example examples[] = {
    {"Send a file to the home folder", "cellbridge cp sales.csv $id:"},
    {"Fetch a folder", "cellbridge cp $id:/output results"},
    {"Print a file", "cellbridge cp $id:notes.txt -"},
    {0},
};

CLI_COMMAND(cp_command, .name = "cp", .operands = "SOURCE... TARGET",
            .summary = "Copy files and folders to or from a sandbox",
            .description = "One side is SANDBOX:PATH, where a relative path starts at /home/user. "
                           "The other is a local path, or - for standard input or output. A "
                           "transfer that breaks off leaves the old file whole.",
            .group = CLI_GROUP_SANDBOXES, .options = options, .examples = examples,
            .calls_bridge = true, .run = run_cp);
