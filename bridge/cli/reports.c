/* `cellbridge usage` and `audit`. */
#include "base/alloc.h"
#include "cli/client.h"
#include "cli/table.h"
#include "cli/units.h"

#include <inttypes.h>

static void add_text(buffer *path, const cli_args *args, const char *option, const char *name)
{
    if (!cli_flag(args, option))
        return;
    AUTO_FREE char *value = client_escape(cli_value(args, option));
    buffer_printf(path, "&%s=%s", name, value);
}

static bool add_time(buffer *path, const cli_args *args, const char *option, const char *name,
                     error *err)
{
    int64_t epoch_s;
    if (!cli_flag(args, option))
        return true;
    if (!units_parse_moment(cli_value(args, option), &epoch_s, err))
        return error_wrap(err, "--%s", option);
    buffer_printf(path, "&%s=%" PRId64, name, epoch_s);
    return true;
}

static int report(const cli_args *args, buffer *path,
                  void (*fill)(json_t *table, const json_t *rows), error *err)
{
    add_text(path, args, "team", "team");
    if (!add_time(path, args, "since", "start", err) || !add_time(path, args, "until", "end", err))
        return CLI_USAGE;
    AUTO_CLIENT client *c = client_open(args, err);
    AUTO_JSON json_t *rows = c ? client_call(c, NULL, "GET", buffer_string(path), NULL, err) : NULL;
    return table_show(args, rows, fill);
}

static units_text figure(const json_t *row, const char *name, int decimals)
{
    units_text out;
    snprintf(out.text, sizeof out.text, "%.*f", decimals,
             json_number_value(json_object_get(row, name)));
    return out;
}

static void fill_usage(json_t *table, const json_t *rows)
{
    table_add_row(table, "TEAM", "FROM", "SANDBOX S", "CPU S", "MEMORY MB S", "DISK", "SENT",
                  "CELLS", NULL);
    size_t index;
    json_t *row;
    json_array_foreach (rows, index, row)
        table_add_row(table, json_get_string(row, "team"),
                      units_moment(json_get_string(row, "start")).text,
                      figure(row, "sandboxSeconds", 1).text, figure(row, "cpuSeconds", 1).text,
                      figure(row, "memoryMBSeconds", 0).text,
                      units_size(json_get_integer(row, "diskBytes", 0)).text,
                      units_size(json_get_integer(row, "bytesOut", 0)).text,
                      figure(row, "cells", 0).text, NULL);
}

static int run_usage(const cli_args *args, error *err)
{
    AUTO_BUFFER buffer path = {0};
    buffer_add_text(&path, "/usage?");
    add_text(&path, args, "period", "period");
    return report(args, &path, fill_usage, err);
}

static void fill_audit(json_t *table, const json_t *rows)
{
    table_add_row(table, "TIME", "TEAM", "KEY", "SANDBOX", "STATUS", "ACTION", NULL);
    for (size_t i = json_array_size(rows); i-- > 0;) {
        const json_t *row = json_array_get(rows, i);
        AUTO_FREE char *action = xasprintf("%s %s", json_get_string(row, "action"),
                                           json_get_string(row, "detail") ?: "");
        table_add_row(table, units_moment(json_get_string(row, "timestamp")).text,
                      json_get_string(row, "team"), json_get_string(row, "keyID") ?: "-",
                      json_get_string(row, "sandboxID") ?: "-",
                      json_object_get(row, "status") ? figure(row, "status", 0).text : "-", action,
                      NULL);
    }
}

static int run_audit(const cli_args *args, error *err)
{
    AUTO_BUFFER buffer path = {0};
    buffer_add_text(&path, "/audit?");
    add_text(&path, args, "sandbox", "sandboxID");
    add_text(&path, args, "key", "keyID");
    add_text(&path, args, "limit", "limit");
    return report(args, &path, fill_audit, err);
}

#define REPORT_OPTIONS                                                                             \
    {"team", "NAME", .help = "only this team's [all that the key sees]"},                          \
        {"since", "WHEN", .help = "from a date in UTC like 2027-01-31, or as long ago as 12h"},    \
    {                                                                                              \
        "until", "WHEN", .help = "up to, and not including, such a time [now]"                     \
    }

static const cli_option usage_options[] = {
    REPORT_OPTIONS,
    {"period", "PERIOD", .help = "a row for each hour, day or month [one for the whole time]"},
    {0},
};

static const cli_example usage_examples[] = {
    {"For January's bills", "cellbridge usage --since 2027-01-01 --until 2027-02-01"},
    {0},
};

CLI_COMMAND(usage_command, .name = "usage", .summary = "Report what teams have used",
            .group = CLI_GROUP_TEAMS, .options = usage_options, .examples = usage_examples,
            .has_json = true, .calls_bridge = true, .run = run_usage);

static const cli_option audit_options[] = {
    REPORT_OPTIONS,
    {"sandbox", "ID", .help = "only what concerns this sandbox, which may be gone"},
    {"key", "ID", .help = "only what this key did"},
    {"limit", "N", .help = "how many of the newest entries to show [100]"},
    {0},
};

static const cli_example audit_examples[] = {
    {"See what a leaked key did", "cellbridge audit --key 3f9a1c07b2e4 --since 7d"},
    {0},
};

CLI_COMMAND(audit_command, .name = "audit",
            .summary = "Show which key did what, and what was refused", .group = CLI_GROUP_TEAMS,
            .options = audit_options, .examples = audit_examples, .has_json = true,
            .calls_bridge = true, .run = run_audit);
