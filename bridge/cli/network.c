/* Also `cellbridge network set` and `network refusals`. */
#include "cli/network.h"

#include "base/alloc.h"
#include "base/json.h"
#include "cli/client.h"
#include "cli/table.h"
#include "cli/units.h"

static bool add_rule(json_t *rules, const char *option, error *err)
{
    AUTO_JSON json_t *repaired = json_from_text(span_of(option));
    AUTO_FREE char *domain = xstrdup(json_string_value(repaired));
    char *name = strchr(domain, '=');
    char *value = name ? strchr(name, ':') : NULL;
    if (!value)
        return error_set(err, ERR_INVALID, "--header takes DOMAIN=NAME:VALUE");
    *name++ = *value++ = '\0';
    if (!json_object_get(rules, domain))
        json_object_set_new(rules, domain, json_array());
    return json_array_append_new(json_object_get(rules, domain),
                                 json_pack("{s{s{ss}}}", "transform", "headers", name, value)) == 0;
}

json_t *network_from_options(const cli_args *args, error *err)
{
    AUTO_JSON json_t *rules = cli_flag(args, "header") ? json_object() : NULL;
    for (const char *const *option = cli_values(args, "header"); *option; option++) {
        if (!add_rule(rules, *option, err))
            return NULL;
    }
    /* To the bridge, a list of addresses alone would hold nothing back. */
    bool is_all_that_is_open = cli_flag(args, "allow-out") && !cli_flag(args, "deny-out");
    return json_pack("{so* so* sO*}", "allowOut", cli_list(args, "allow-out"), "denyOut",
                     is_all_that_is_open ? json_pack("[s]", "0.0.0.0/0")
                                         : cli_list(args, "deny-out"),
                     "rules", rules);
}

static int run_set(const cli_args *args, error *err)
{
    AUTO_JSON json_t *request = network_from_options(args, err);
    if (!request)
        return CLI_USAGE;
    if (cli_flag(args, "no-internet"))
        json_object_set_new(request, "allow_internet_access", json_false());
    AUTO_CLIENT client *c = client_open(args, err);
    AUTO_JSON json_t *reply =
        c ? client_call_sandbox(c, "PUT", cli_operand(args, 0), "/network", request, err) : NULL;
    return reply ? CLI_OK : CLI_FAILED;
}

static void fill_refusals(json_t *table, const json_t *refusals)
{
    table_add_row(table, "TIME", "PROTOCOL", "HOST", "PORT", "REASON", NULL);
    size_t index;
    json_t *refusal;
    json_array_foreach (refusals, index, refusal) {
        int number = (int)json_get_integer(refusal, "port", 0);
        AUTO_FREE char *port = number ? xasprintf("%d", number) : xstrdup("-");
        table_add_row(table, units_moment(json_get_string(refusal, "time")).text,
                      json_get_string(refusal, "protocol"), json_get_string(refusal, "host"), port,
                      json_get_string(refusal, "reason"), NULL);
    }
}

static int run_refusals(const cli_args *args, error *err)
{
    AUTO_CLIENT client *c = client_open(args, err);
    AUTO_JSON json_t *refusals =
        c ? client_call_sandbox(c, "GET", cli_operand(args, 0), "/network/refusals", NULL, err)
          : NULL;
    return table_show(args, refusals, fill_refusals);
}

static const cli_option set_options[] = {NETWORK_OPTIONS, {0}};

static const cli_example set_examples[] = {
    {"Cut it off once its packages are installed", "cellbridge network set $id --no-internet"},
    {0},
};

CLI_COMMAND(set_command, .name = "network set", .operands = "SANDBOX",
            .summary = "Change where a sandbox may connect to",
            .description = "The options replace all of its lists, header rules and proxy.",
            .group = CLI_GROUP_SANDBOXES, .options = set_options, .examples = set_examples,
            .calls_bridge = true, .run = run_set);

static const cli_example refusals_examples[] = {
    {"See which name a list lacks", "cellbridge network refusals $id"},
    {0},
};

CLI_COMMAND(refusals_command, .name = "network refusals", .operands = "SANDBOX",
            .summary = "List the names and connections that a sandbox was refused",
            .group = CLI_GROUP_SANDBOXES, .examples = refusals_examples, .has_json = true,
            .calls_bridge = true, .run = run_refusals);
