/* `cellbridge snapshot create`, `list` and `delete`. */
#include "base/alloc.h"
#include "base/json.h"
#include "cli/client.h"
#include "cli/not_kept.h"
#include "cli/table.h"

static int run_create(const cli_args *args, error *err)
{
    const char *name = cli_value(args, "name");
    AUTO_JSON json_t *request =
        json_pack("{s:o*}", "name", name ? json_from_text(span_of(name)) : NULL);
    AUTO_CLIENT client *c = client_open(args, err);
    AUTO_JSON json_t *snapshot =
        c ? client_call_sandbox(c, "POST", cli_operand(args, 0), "/snapshots", request, err) : NULL;
    not_kept_report(cli_operand(args, 0), snapshot);
    return cli_print_made(args, snapshot, "snapshotID");
}

static void fill_snapshots(json_t *table, const json_t *snapshots)
{
    table_add_row(table, "SNAPSHOT", "NAME", NULL);
    size_t index;
    json_t *snapshot;
    json_array_foreach (snapshots, index, snapshot) {
        const json_t *name = json_array_get(json_object_get(snapshot, "names"), 0);
        table_add_row(table, json_get_string(snapshot, "snapshotID"), json_string_value(name),
                      NULL);
    }
}

static int run_list(const cli_args *args, error *err)
{
    AUTO_CLIENT client *c = client_open(args, err);
    AUTO_JSON json_t *snapshots = c ? client_get_pages(c, "/snapshots?limit=100", err) : NULL;
    return table_show(args, snapshots, fill_snapshots);
}

static int run_delete(const cli_args *args, error *err)
{
    return client_delete_operands(args, "/templates", err) ? CLI_OK : CLI_FAILED;
}

static const cli_option create_options[] = {
    {"name", "NAME", .help = "a name to use in place of its id"},
    {0},
};

static const cli_example create_examples[] = {
    {"Load data once, and start from it later",
     "cellbridge snapshot create --name loaded $id && cellbridge create -t loaded"},
    {0},
};

CLI_COMMAND(create_command, .name = "snapshot create", .operands = "SANDBOX",
            .summary = "Store a sandbox's files and Python variables",
            .description = "Prints the snapshot's id, which works wherever a template's name does.",
            .group = CLI_GROUP_SANDBOXES, .options = create_options, .examples = create_examples,
            .has_json = true, .calls_bridge = true, .run = run_create);

static const cli_example list_examples[] = {{"See them all", "cellbridge snapshot list"}, {0}};

CLI_COMMAND(list_command, .name = "snapshot list", .summary = "List snapshots",
            .group = CLI_GROUP_SANDBOXES, .examples = list_examples, .has_json = true,
            .calls_bridge = true, .run = run_list);

static const cli_example delete_examples[] = {
    {"Sandboxes that were made from it stay", "cellbridge snapshot delete loaded"},
    {0},
};

CLI_COMMAND(delete_command, .name = "snapshot delete", .operands = "SNAPSHOT...",
            .summary = "Delete snapshots", .group = CLI_GROUP_SANDBOXES,
            .examples = delete_examples, .calls_bridge = true, .run = run_delete);
