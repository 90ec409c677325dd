/* `cellbridge volume create`, `list` and `delete`. */
#include "base/alloc.h"
#include "base/json.h"
#include "cli/client.h"
#include "cli/table.h"

#include <inttypes.h>

static int run_create(const cli_args *args, error *err)
{
    int64_t size_mb = 0;
    if (!cli_integer(args, "size", 1, INT32_MAX, &size_mb, err))
        return CLI_USAGE;
    AUTO_JSON json_t *request =
        json_pack("{so so*}", "name", json_from_text(span_of(cli_operand(args, 0))), "sizeMB",
                  size_mb ? json_integer(size_mb) : NULL);
    AUTO_CLIENT client *c = client_open(args, err);
    AUTO_JSON json_t *volume = c ? client_call(c, NULL, "POST", "/volumes", request, err) : NULL;
    return cli_print_made(args, volume, "volumeID");
}

static void fill_volumes(json_t *table, const json_t *volumes)
{
    table_add_row(table, "VOLUME", "NAME", "LIMIT", NULL);
    size_t index;
    json_t *volume;
    json_array_foreach (volumes, index, volume) {
        AUTO_FREE char *limit = xasprintf("%" PRId64 " MiB", json_get_integer(volume, "sizeMB", 0));
        table_add_row(table, json_get_string(volume, "volumeID"), json_get_string(volume, "name"),
                      limit, NULL);
    }
}

static int run_list(const cli_args *args, error *err)
{
    AUTO_CLIENT client *c = client_open(args, err);
    AUTO_JSON json_t *volumes = c ? client_call(c, NULL, "GET", "/volumes", NULL, err) : NULL;
    return table_show(args, volumes, fill_volumes);
}

static int run_delete(const cli_args *args, error *err)
{
    return client_delete_operands(args, "/volumes", err) ? CLI_OK : CLI_FAILED;
}

static const cli_option create_options[] = {
    {"size", "MB", .help = "the most that it may hold [10240]"},
    {0},
};

static const cli_example create_examples[] = {
    {"Keep results after their sandbox has gone",
     "cellbridge volume create results && cellbridge create --volume results:/mnt/results"},
    {0},
};

CLI_COMMAND(create_command, .name = "volume create", .operands = "NAME",
            .summary = "Make a folder that sandboxes share, and that outlives them",
            .group = CLI_GROUP_SANDBOXES, .options = create_options, .examples = create_examples,
            .has_json = true, .calls_bridge = true, .run = run_create);

static const cli_example list_examples[] = {{"See them all", "cellbridge volume list"}, {0}};

CLI_COMMAND(list_command, .name = "volume list", .summary = "List volumes",
            .group = CLI_GROUP_SANDBOXES, .examples = list_examples, .has_json = true,
            .calls_bridge = true, .run = run_list);

static const cli_example delete_examples[] = {
    {"No sandbox may still mount it", "cellbridge volume delete results"},
    {0},
};

CLI_COMMAND(delete_command, .name = "volume delete", .operands = "VOLUME...",
            .summary = "Delete volumes and their files", .group = CLI_GROUP_SANDBOXES,
            .examples = delete_examples, .calls_bridge = true, .run = run_delete);
