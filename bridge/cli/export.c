/* `cellbridge export` and `import`. */
#include "base/alloc.h"
#include "cli/archive_file.h"
#include "cli/not_kept.h"
#include "command/interrupt.h"

static bool is_asked_for(void *args, const json_t *version)
{
    (void)version;
    return cli_flag(args, "with-template");
}

static int run_export(const cli_args *args, error *err)
{
    const char *id = cli_operand(args, 0);
    const char *path = cli_operand(args, 1);
    if (!*id || !*path || (strcmp(path, "-") == 0 && isatty(STDOUT_FILENO))) {
        error_format(err, ERR_INVALID, "give a sandbox, and a file or a pipe for its archive");
        return CLI_USAGE;
    }
    AUTO_CLIENT client *c = client_open(args, err);
    AUTO_FREE char *segment = client_escape(id);
    AUTO_FREE char *route = xasprintf("/sandboxes/%s/export?memory=%s", segment,
                                      cli_flag(args, "files-only") ? "false" : "true");
    interrupt_defer();
    AUTO_JSON json_t *manifest =
        c ? archive_file_fetch(c, route, path, is_asked_for, (void *)args, err) : NULL;
    not_kept_report(id, manifest);
    return manifest ? CLI_OK : CLI_FAILED;
}

static char *import_route(const cli_args *args, int64_t disk_mb)
{
    AUTO_BUFFER buffer route = {0};
    buffer_add_text(&route, "/imports?identity=false");
    if (cli_flag(args, "template")) {
        AUTO_FREE char *name = client_escape(cli_value(args, "template"));
        buffer_printf(&route, "&templateID=%s", name);
    }
    if (disk_mb)
        buffer_printf(&route, "&diskSizeMB=%lld", (long long)disk_mb);
    return buffer_take_string(&route);
}

static int run_import(const cli_args *args, error *err)
{
    const char *path = cli_operand(args, 0);
    int64_t disk_mb = 0;
    if (!cli_integer(args, "disk", 1, INT32_MAX, &disk_mb, err))
        return CLI_USAGE;
    AUTO_CLIENT client *c = client_open(args, err);
    if (!c || (cli_flag(args, "trust-template") && !archive_file_install_template(path, err)))
        return CLI_FAILED;
    AUTO_FREE char *route = import_route(args, disk_mb);
    AUTO_JSON json_t *reply = archive_file_send(c, route, path, err);
    const char *field = json_get_string(reply, "sandboxID")    ? "sandboxID"
                        : json_get_string(reply, "snapshotID") ? "snapshotID"
                                                               : "volumeID";
    not_kept_report(json_get_string(reply, field), reply);
    return cli_print_made(args, reply, field);
}

static const cli_option export_options[] = {
    {"with-template", .help = "add its template, from this machine's template store"},
    {"files-only", .help = "leave out its contexts and variables"},
    {0},
};

static const cli_example export_examples[] = {
    {"Save a sandbox", "cellbridge export $id report.tar.zst"},
    {"Copy it to another machine", "cellbridge export $id - | ssh other cellbridge import -"},
    {0},
};

CLI_COMMAND(export_command, .name = "export", .operands = "SANDBOX FILE",
            .summary = "Write a sandbox to one archive",
            .description = "The archive holds its files, Python variables, history and settings. "
                           "The sandbox stays as it is, and what the archive lacks is named. "
                           "FILE may be - for standard output.",
            .group = CLI_GROUP_SANDBOXES, .options = export_options, .examples = export_examples,
            .calls_bridge = true, .run = run_export);

static const cli_option import_options[] = {
    {"template", "NAME", .help = "open it on this template, in place of its own", .letter = 't'},
    {"trust-template", .help = "first add the template that it carries to this machine's store"},
    {"disk", "MB", .help = "a disk limit in place of its own"},
    {0},
};

static const cli_example import_examples[] = {
    {"Go on with a saved sandbox", "id=$(cellbridge import report.tar.zst)"},
    {0},
};

CLI_COMMAND(import_command, .name = "import", .operands = "FILE",
            .summary = "Make a sandbox from an exported archive",
            .description = "Prints the new sandbox's id, and leaves it hibernated. FILE may be - "
                           "for standard input.",
            .group = CLI_GROUP_SANDBOXES, .options = import_options, .examples = import_examples,
            .has_json = true, .calls_bridge = true, .run = run_import);
