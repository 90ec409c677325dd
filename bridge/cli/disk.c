/* `cellbridge disk` and `prune`: what old sandboxes hold, and letting it go. */
#include "base/json.h"
#include "cli/client.h"
#include "cli/table.h"
#include "cli/units.h"

static units_text size_at(const json_t *object, const char *key)
{
    return units_size(json_get_integer(object, key, 0));
}

static void print_holders(const json_t *report)
{
    AUTO_JSON json_t *table = json_array();
    table_add_row(table, "ID", "STATE", "FOR", "SIZE", "SHARED", NULL);
    size_t index;
    json_t *row;
    json_array_foreach (json_object_get(report, "sandboxes"), index, row)
        table_add_row(table, json_get_string(row, "sandboxID"),
                      json_get_string(row, "lifecycleState"),
                      units_age(json_get_string(row, "stateSince")).text,
                      size_at(row, "bytes").text, size_at(row, "sharedBytes").text, NULL);
    json_array_foreach (json_object_get(report, "snapshots"), index, row)
        table_add_row(table, json_get_string(row, "snapshotID"), "snapshot", "-",
                      size_at(row, "bytes").text, size_at(row, "sharedBytes").text, NULL);
    json_array_foreach (json_object_get(report, "volumes"), index, row)
        table_add_row(table, json_get_string(row, "name"), "volume", "-",
                      size_at(row, "bytes").text, size_at(row, "sharedBytes").text, NULL);
    if (json_array_size(table) > 1)
        table_print(table);
}

/* Prints the bridge's report, but for its totals, and returns it. */
static json_t *show_report(const cli_args *args, const char *method, const char *path,
                           const json_t *request, error *err)
{
    AUTO_CLIENT client *c = client_open(args, err);
    json_t *report = c ? client_call(c, NULL, method, path, request, err) : NULL;
    if (report)
        (cli_flag(args, "json") ? cli_print_json : print_holders)(report);
    return report;
}

static int run_disk(const cli_args *args, error *err)
{
    AUTO_JSON json_t *report = show_report(args, "GET", "/disk", NULL, err);
    if (report && !cli_flag(args, "json"))
        printf("%s used, %s free\n", size_at(report, "usedBytes").text,
               size_at(report, "freeBytes").text);
    return report ? CLI_OK : CLI_FAILED;
}

static const cli_example disk_examples[] = {{"See what fills the disk", "cellbridge disk"}, {0}};

CLI_COMMAND(disk_command, .name = "disk",
            .summary = "Show the disk that sandboxes, snapshots and volumes hold",
            .group = CLI_GROUP_BRIDGE, .examples = disk_examples, .has_json = true,
            .calls_bridge = true, .run = run_disk);

static int run_prune(const cli_args *args, error *err)
{
    int64_t seconds;
    if (!cli_flag(args, "older-than")) {
        error_format(err, ERR_INVALID, "say how long they must have slept, as in --older-than 30d");
        return CLI_USAGE;
    }
    if (!units_parse_duration(cli_value(args, "older-than"), &seconds, err))
        return CLI_USAGE;

    bool dry_run = cli_flag(args, "dry-run");
    AUTO_JSON json_t *request =
        json_pack("{s:I, s:b}", "olderThanSeconds", (json_int_t)seconds, "dryRun", dry_run);
    AUTO_JSON json_t *report = show_report(args, "POST", "/disk/prune", request, err);
    if (report && !cli_flag(args, "json"))
        printf("%s %s\n", size_at(report, "freedBytes").text, dry_run ? "would be freed" : "freed");
    return report ? CLI_OK : CLI_FAILED;
}

static const cli_option prune_options[] = {
    {"older-than", "TIME", .help = "how long they must have slept: 12h, 30d (required)"},
    {"dry-run", .help = "only show what would go", .letter = 'n'},
    {0},
};

static const cli_example prune_examples[] = {
    {"See what a month's limit would delete", "cellbridge prune --older-than 30d --dry-run"},
    {0},
};

CLI_COMMAND(prune_command, .name = "prune",
            .summary = "Delete sandboxes that have long been asleep",
            .description = "Kills those that have been paused or hibernated for that long. Running "
                           "sandboxes and snapshots are never touched.",
            .group = CLI_GROUP_BRIDGE, .options = prune_options, .examples = prune_examples,
            .has_json = true, .calls_bridge = true, .run = run_prune);
