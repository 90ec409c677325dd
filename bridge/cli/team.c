/* `cellbridge team create`, `update`, `list` and `delete`. */
#include "base/alloc.h"
#include "cli/client.h"
#include "cli/table.h"

static const struct {
    const char *option;
    const char *field;
} quotas[] = {
    {"max-sandboxes", "maxSandboxes"}, {"max-stored-sandboxes", "maxStoredSandboxes"},
    {"max-memory-mb", "maxMemoryMB"},  {"max-cpu-count", "maxCpuCount"},
    {"max-disk-mb", "maxDiskMB"},      {"max-requests-per-second", "maxRequestsPerSecond"},
};

static bool is_lifted(const cli_args *args, const char *option)
{
    return strcmp(cli_value(args, option) ?: "", "none") == 0;
}

static json_t *read_rules(const cli_args *args, error *err)
{
    AUTO_JSON json_t *rules = json_object();
    for (size_t i = 0; i < ARRAY_LEN(quotas); i++) {
        int64_t value = 0;
        if (!is_lifted(args, quotas[i].option) &&
            !cli_integer(args, quotas[i].option, 1, INT32_MAX, &value, err))
            return NULL;
        if (cli_flag(args, quotas[i].option))
            json_object_set_new(rules, quotas[i].field, value ? json_integer(value) : json_null());
    }
    if (cli_flag(args, "isolation"))
        json_object_set_new(rules, "isolation",
                            strcmp(cli_value(args, "isolation"), "any") == 0
                                ? json_null()
                                : json_from_text(span_of(cli_value(args, "isolation"))));
    AUTO_JSON json_t *network =
        json_pack("{so* so* so* so*}", "allowOut", cli_list(args, "allow-out"), "denyOut",
                  cli_list(args, "deny-out"), "allow_internet_access",
                  cli_flag(args, "no-internet") ? json_false() : NULL, "inspectTLS",
                  cli_flag(args, "inspect-tls") ? json_true() : NULL);
    /* By itself it would lift the team's lists, which cannot be what was meant. */
    if (cli_flag(args, "inspect-tls") && !cli_flag(args, "allow-out")) {
        error_format(err, ERR_INVALID, "--inspect-tls needs the --allow-out that it applies to");
        return NULL;
    }
    if (cli_flag(args, "any-network") && json_object_size(network) > 0) {
        error_format(err, ERR_INVALID, "--any-network goes with no other network option");
        return NULL;
    }
    if (cli_flag(args, "any-network") || json_object_size(network) > 0)
        json_object_set(rules, "network", json_object_size(network) > 0 ? network : json_null());
    return TAKE(rules);
}

static int send_rules(const cli_args *args, bool is_new, error *err)
{
    AUTO_JSON json_t *rules = read_rules(args, err);
    if (!rules)
        return CLI_USAGE;
    if (is_new)
        json_object_set_new(rules, "name", json_from_text(span_of(cli_operand(args, 0))));
    AUTO_FREE char *name = client_escape(cli_operand(args, 0));
    AUTO_FREE char *path = xasprintf("/teams/%s", is_new ? "" : name);
    AUTO_CLIENT client *c = client_open(args, err);
    AUTO_JSON json_t *team =
        c ? client_call(c, NULL, is_new ? "POST" : "PATCH", path, rules, err) : NULL;
    if (team && cli_flag(args, "json"))
        cli_print_json(team);
    return team ? CLI_OK : CLI_FAILED;
}

static int run_create(const cli_args *args, error *err)
{
    return send_rules(args, true, err);
}

static int run_update(const cli_args *args, error *err)
{
    return send_rules(args, false, err);
}

/* "3/10", or "3" where there is no limit. */
static void describe_quota(const json_t *team, const char *field, char out[static 48])
{
    const json_t *used = json_object_get(json_object_get(team, "inUse"), field);
    long long limit = json_get_integer(team, field, 0);
    if (used)
        snprintf(out, 48, limit ? "%lld/%lld" : "%lld", json_integer_value(used), limit);
    else
        snprintf(out, 48, limit ? "%lld" : "-", limit);
}

static void fill_teams(json_t *table, const json_t *teams)
{
    table_add_row(table, "TEAM", "RUNNING", "STORED", "MEMORY MB", "CPUS", "DISK MB", "REQUESTS/S",
                  "ISOLATION", "NETWORK", NULL);
    size_t index;
    json_t *team;
    json_array_foreach (teams, index, team) {
        char cells[ARRAY_LEN(quotas)][48];
        for (size_t i = 0; i < ARRAY_LEN(quotas); i++)
            describe_quota(team, quotas[i].field, cells[i]);
        table_add_row(table, json_get_string(team, "name"), cells[0], cells[1], cells[2], cells[3],
                      cells[4], cells[5], json_get_string(team, "isolation") ?: "any",
                      json_is_object(json_object_get(team, "network")) ? "limited" : "any", NULL);
    }
}

static int run_list(const cli_args *args, error *err)
{
    AUTO_CLIENT client *c = client_open(args, err);
    AUTO_JSON json_t *teams = c ? client_call(c, NULL, "GET", "/teams", NULL, err) : NULL;
    return table_show(args, teams, fill_teams);
}

static int run_delete(const cli_args *args, error *err)
{
    AUTO_FREE char *name = client_escape(cli_operand(args, 0));
    AUTO_FREE char *path =
        xasprintf("/teams/%s?force=%s", name, cli_flag(args, "force") ? "true" : "false");
    AUTO_CLIENT client *c = client_open(args, err);
    return c && client_send(c, &(client_request){"DELETE", .path = path}, err) ? CLI_OK
                                                                               : CLI_FAILED;
}

static const cli_option rule_options[] = {
    {"max-sandboxes", "N", .help = "how many sandboxes may run at once [none]"},
    {"max-stored-sandboxes", "N", .help = "how many it may have, running or not [none]"},
    {"max-memory-mb", "N", .help = "memory of its running and paused sandboxes together [none]"},
    {"max-cpu-count", "N", .help = "processors of its running sandboxes together [none]"},
    {"max-disk-mb", "N", .help = "disk of its sandboxes, snapshots and volumes together [none]"},
    {"max-requests-per-second", "N", .help = "requests with its keys and their tokens [none]"},
    {"isolation", "KIND", .help = "hold it to namespaces or gvisor [any]"},
    {"allow-out", "HOST", .help = "let its sandboxes reach only such domains and ranges",
     .repeats = true},
    {"deny-out", "CIDR", .help = "keep them from this range, but for --allow-out", .repeats = true},
    {"no-internet", .help = "keep them from all but --allow-out"},
    {"inspect-tls", .help = "hold the requests inside TLS to the allowed domains too"},
    {"any-network", .help = "hold it to no network policy"},
    {0},
};

static const cli_example create_examples[] = {
    {"A customer who may run ten sandboxes, and reach only one site",
     "cellbridge team create acme --max-sandboxes 10 --allow-out api.example.com"},
    {0},
};

CLI_COMMAND(create_command, .name = "team create", .operands = "NAME",
            .summary = "Make a team, which sees only what it owns", .group = CLI_GROUP_TEAMS,
            .options = rule_options, .examples = create_examples, .has_json = true,
            .calls_bridge = true, .run = run_create);

static const cli_example update_examples[] = {
    {"Raise one quota and lift another",
     "cellbridge team update acme --max-sandboxes 50 --max-disk-mb none"},
    {0},
};

CLI_COMMAND(update_command, .name = "team update", .operands = "NAME",
            .summary = "Change a team's quotas, isolation or network",
            .description = "What is left out stays as it is. The network options together replace "
                           "the whole policy.",
            .group = CLI_GROUP_TEAMS, .options = rule_options, .examples = update_examples,
            .has_json = true, .calls_bridge = true, .run = run_update);

static const cli_example list_examples[] = {{"See how full each is", "cellbridge team list"}, {0}};

CLI_COMMAND(list_command, .name = "team list", .summary = "List teams and their quotas",
            .group = CLI_GROUP_TEAMS, .examples = list_examples, .has_json = true,
            .calls_bridge = true, .run = run_list);

static const cli_option delete_options[] = {
    {"force", .help = "also delete all that it owns"},
    {0},
};

static const cli_example delete_examples[] = {
    {"A customer has left", "cellbridge team delete acme --force"},
    {0},
};

CLI_COMMAND(delete_command, .name = "team delete", .operands = "NAME",
            .summary = "Delete a team, and revoke its keys",
            .description = "Its usage and audit record stay, so its name cannot be used again.",
            .group = CLI_GROUP_TEAMS, .options = delete_options, .examples = delete_examples,
            .calls_bridge = true, .run = run_delete);
