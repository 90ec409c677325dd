/* `cellbridge cp`. */
#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "cli/copy.h"
#include "command/interrupt.h"

#include <sys/stat.h>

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

static bool check_operands(const cli_args *args, size_t source_count, error *err)
{
    span source = sandbox_of(cli_operand(args, 0));
    if (source.len == 0 && sandbox_of(cli_operand(args, source_count)).len == 0)
        return error_set(err, ERR_INVALID, "at least one side must be SANDBOX:PATH");
    for (size_t i = 0; i <= source_count; i++) {
        if (!*cli_operand(args, i))
            return error_set(err, ERR_INVALID, "a path is empty");
        if (i < source_count && !span_equal(sandbox_of(cli_operand(args, i)), source))
            return error_set(err, ERR_INVALID, "the sources must all be in one place");
    }
    return true;
}

/* *sandbox stays NULL for a local path. */
static bool connect_to(client *c, const char *operand, json_t **sandbox, error *err)
{
    AUTO_FREE char *id = xstrndup(operand, sandbox_of(operand).len);
    return !*id || (*sandbox = client_connect(c, id, err));
}

/* By way of a private folder here, where the names and links of the source are checked. */
static bool copy_across(const copier *from, const char *source, const copier *to,
                        const char *target, error *err)
{
    AUTO_FREE char *folder = xasprintf("%s/cellbridge-cp-XXXXXX", getenv("TMPDIR") ?: "/var/tmp");
    if (!mkdtemp(folder))
        return error_errno(err, errno, "make %s", folder);
    AUTO_FREE char *inside = xasprintf("%s/.", folder);
    AUTO_FREE char *local = copy_path_within(inside, source);
    mode_t mask = umask(0);
    bool copied = copy_out(from, source, local, err) && copy_in(to, local, target, err);
    umask(mask);
    file_remove_tree(AT_FDCWD, folder, NULL);
    return copied;
}

static int run_cp(const cli_args *args, error *err)
{
    size_t source_count = 1;
    while (cli_operand(args, source_count + 1))
        source_count++;
    if (!check_operands(args, source_count, err))
        return CLI_USAGE;

    const char *last = cli_operand(args, source_count);
    AUTO_CLIENT client *c = client_open(args, err);
    AUTO_JSON json_t *giver = NULL;
    AUTO_JSON json_t *taker = NULL;
    if (!c || !connect_to(c, cli_operand(args, 0), &giver, err) ||
        !connect_to(c, last, &taker, err))
        return CLI_FAILED;

    interrupt_defer();
    const copier from = {c, giver, .shows_progress = !cli_flag(args, "quiet"), .is_exact = true};
    const copier to = {c, taker, from.shows_progress, .is_exact = true};
    bool needs_slash = source_count > 1 && strcmp(last, "-") != 0;
    AUTO_FREE char *target = xasprintf("%s%s", path_of(last), needs_slash ? "/" : "");
    for (size_t i = 0; i < source_count; i++) {
        const char *source = path_of(cli_operand(args, i));
        bool copied = !giver   ? copy_in(&to, source, target, err)
                      : !taker ? copy_out(&from, source, target, err)
                               : copy_across(&from, source, &to, target, err);
        if (!copied)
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
    {"Copy between sandboxes", "cellbridge cp $id:project $other:"},
    {"Print a file", "cellbridge cp $id:notes.txt -"},
    {0},
};

CLI_COMMAND(cp_command, .name = "cp", .operands = "SOURCE... TARGET",
            .summary = "Copy files and folders to, from or between sandboxes",
            .description = "One side is SANDBOX:PATH, where a relative path starts at /home/user. "
                           "The other is that too, a local path, or - for standard input or "
                           "output. Modes and links are kept. A "
                           "transfer that breaks off leaves the old file whole.",
            .group = CLI_GROUP_SANDBOXES, .options = options, .examples = examples,
            .calls_bridge = true, .run = run_cp);
