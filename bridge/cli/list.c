/* `cellbridge list`. */
#include "base/alloc.h"
#include "base/json.h"
#include "cli/client.h"
#include "cli/table.h"
#include "cli/units.h"

static void escape_into(buffer *out, const char *text, int times)
{
    AUTO_FREE char *escaped = xstrdup(text);
    for (int i = 0; i < times; i++) {
        AUTO_FREE char *plainer = escaped;
        escaped = client_escape(plainer);
    }
    buffer_add_text(out, escaped);
}

static bool build_path(const cli_args *args, buffer *path, error *err)
{
    AUTO_JSON json_t *wanted = cli_pairs(args, "metadata", err);
    if (!wanted)
        return false;
    buffer_add_text(path, "/v2/sandboxes?limit=1000");
    if (cli_flag(args, "state")) {
        buffer_add_text(path, "&state=");
        escape_into(path, cli_value(args, "state"), 1);
    }
    /* E2B's filter is a query within a query value, and its parts are escaped once more still. */
    const char *separator = "&metadata=";
    const char *name;
    json_t *value;
    json_object_foreach (wanted, name, value) {
        buffer_add_text(path, TAKE_VALUE(separator, "%26"));
        escape_into(path, name, 3);
        buffer_add_text(path, "%3D");
        escape_into(path, json_string_value(value), 3);
    }
    return true;
}

static void add_row(json_t *table, const json_t *sandbox)
{
    AUTO_BUFFER buffer labels = {0};
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(sandbox, "metadata"), name, value)
        buffer_printf(&labels, "%s%s=%s", labels.len ? " " : "", name, json_string_value(value));
    table_add_row(
        table, json_get_string(sandbox, "sandboxID"), json_get_string(sandbox, "lifecycleState"),
        json_get_string(sandbox, "templateID"),
        units_age(json_get_string(sandbox, "startedAt")).text, buffer_string(&labels), NULL);
}

static int run_list(const cli_args *args, error *err)
{
    AUTO_BUFFER buffer path = {0};
    if (!build_path(args, &path, err))
        return CLI_USAGE;
    AUTO_CLIENT client *c = client_open(args, err);
    AUTO_JSON json_t *sandboxes = c ? client_get_pages(c, buffer_string(&path), err) : NULL;
    if (!sandboxes)
        return CLI_FAILED;
    if (cli_flag(args, "json")) {
        cli_print_json(sandboxes);
        return CLI_OK;
    }

    bool only_ids = cli_flag(args, "quiet");
    AUTO_JSON json_t *table = json_array();
    if (!only_ids)
        table_add_row(table, "SANDBOX", "STATE", "TEMPLATE", "AGE", "METADATA", NULL);
    size_t index;
    json_t *sandbox;
    json_array_foreach (sandboxes, index, sandbox) {
        if (only_ids)
            table_add_row(table, json_get_string(sandbox, "sandboxID"), NULL);
        else
            add_row(table, sandbox);
    }
    table_print(table);
    return CLI_OK;
}

static const cli_option options[] = {
    {"state", "STATE", .help = "only those that are running, paused or hibernated"},
    {"metadata", "NAME=VALUE", .help = "only those with this label", .letter = 'm',
     .repeats = true},
    {"quiet", .help = "print only the ids", .letter = 'q'},
    {0},
};

static const cli_example examples[] = {
    {"See everything", "cellbridge list"},
    {"Kill the sandboxes of one job",
     "cellbridge list -q -m job=nightly | xargs -r cellbridge kill"},
    {0},
};

CLI_COMMAND(list_command, .name = "list", .summary = "List sandboxes, newest first",
            .group = CLI_GROUP_SANDBOXES, .options = options, .examples = examples,
            .has_json = true, .calls_bridge = true, .run = run_list);
