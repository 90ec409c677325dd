/* `cellbridge key create`, `list` and `revoke`. */
#include "base/alloc.h"
#include "cli/client.h"
#include "cli/table.h"
#include "cli/units.h"
#include "protocol/api_key.h"

static int run_create(const cli_args *args, error *err)
{
    const char *life = cli_value(args, "expires");
    const char *name = cli_value(args, "name");
    int64_t life_s = 0;
    if (life && !units_parse_duration(life, &life_s, err))
        return CLI_USAGE;
    AUTO_JSON json_t *request =
        json_pack("{so so* so*}", "team", json_from_text(span_of(cli_operand(args, 0))), "name",
                  name ? json_from_text(span_of(name)) : NULL, "expiresInSeconds",
                  life ? json_integer(life_s) : NULL);
    AUTO_CLIENT client *c = client_open(args, err);
    AUTO_JSON json_t *key = c ? client_call(c, NULL, "POST", "/keys", request, err) : NULL;
    return cli_print_made(args, key, "key");
}

static void fill_keys(json_t *table, const json_t *keys)
{
    table_add_row(table, "KEY", "TEAM", "STATE", "AGE", "EXPIRES", "NAME", NULL);
    size_t index;
    json_t *key;
    json_array_foreach (keys, index, key)
        table_add_row(table, json_get_string(key, "keyID"), json_get_string(key, "team"),
                      json_get_string(key, "state"),
                      units_age(json_get_string(key, "createdAt")).text,
                      units_moment(json_get_string(key, "expiresAt")).text,
                      json_get_string(key, "name") ?: "-", NULL);
}

static int run_list(const cli_args *args, error *err)
{
    AUTO_FREE char *team = client_escape(cli_operand(args, 0) ?: "");
    AUTO_FREE char *path = xasprintf("/keys%s%s", cli_operand(args, 0) ? "?team=" : "", team);
    AUTO_CLIENT client *c = client_open(args, err);
    AUTO_JSON json_t *keys = c ? client_call(c, NULL, "GET", path, NULL, err) : NULL;
    return table_show(args, keys, fill_keys);
}

static int run_revoke(const cli_args *args, error *err)
{
    AUTO_CLIENT client *c = client_open(args, err);
    for (size_t i = 0; c && cli_operand(args, i); i++) {
        /* Of a whole key only the id is sent, since a URL may be logged. */
        span given = span_of(cli_operand(args, i));
        if (span_starts_with(given, KEY_PREFIX))
            given = span_head(span_after(given, strlen(KEY_PREFIX)), KEY_ID_LEN);
        AUTO_FREE char *id = xstrndup(given.data, given.len);
        AUTO_FREE char *segment = client_escape(id);
        AUTO_FREE char *path = xasprintf("/keys/%s", segment);
        if (!client_send(c, &(client_request){"DELETE", .path = path}, err))
            return CLI_FAILED;
    }
    return c ? CLI_OK : CLI_FAILED;
}

static const cli_option create_options[] = {
    {"name", "TEXT", .help = "what it is for"},
    {"expires", "TIME", .help = "how long it works, like 12h or 90d [for ever]"},
    {0},
};

static const cli_example create_examples[] = {
    {"For a customer's servers", "cellbridge key create acme --name production --expires 90d"},
    {0},
};

CLI_COMMAND(create_command, .name = "key create", .operands = "TEAM",
            .summary = "Make an API key for a team, and print it",
            .description = "The bridge keeps only a hash, so the key cannot be shown again.",
            .group = CLI_GROUP_TEAMS, .options = create_options, .examples = create_examples,
            .has_json = true, .calls_bridge = true, .run = run_create);

static const cli_example list_examples[] = {{"See one team's", "cellbridge key list acme"}, {0}};

CLI_COMMAND(list_command, .name = "key list", .operands = "[TEAM]", .summary = "List teams' keys",
            .group = CLI_GROUP_TEAMS, .examples = list_examples, .has_json = true,
            .calls_bridge = true, .run = run_list);

static const cli_example revoke_examples[] = {
    {"By its id, or by the key itself", "cellbridge key revoke 3f9a1c07b2e4"},
    {0},
};

CLI_COMMAND(revoke_command, .name = "key revoke", .operands = "KEY...",
            .summary = "End a key, its tokens and its open streams", .group = CLI_GROUP_TEAMS,
            .examples = revoke_examples, .calls_bridge = true, .run = run_revoke);
