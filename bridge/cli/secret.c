/* `cellbridge secret create`, `update`, `list` and `delete`. */
#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "base/utf8.h"
#include "cli/client.h"
#include "cli/table.h"
#include "cli/units.h"

enum { MAX_INPUT_LEN = 32 * KIB };

/* Never from an argument, which other users and the shell's history could read. */
static json_t *read_value(error *err)
{
    AUTO_BUFFER buffer input = {0};
    if (isatty(STDIN_FILENO)) {
        buffer_add_text(&input, getpass("Value: ") ?: "");
    } else if (!file_read_all(STDIN_FILENO, MAX_INPUT_LEN, &input, err)) {
        error_prefix(err, "standard input");
        return NULL;
    }
    span text = utf8_skip_bom(buffer_span(&input));
    while (text.len > 0 && (text.data[text.len - 1] == '\n' || text.data[text.len - 1] == '\r'))
        text.len--;
    json_t *request = json_pack("{ss%}", "value", text.data, text.len);
    if (!request)
        error_format(err, ERR_INVALID, "the value is not UTF-8");
    return request;
}

static json_t *post(const cli_args *args, const char *path, const json_t *request, error *err)
{
    AUTO_CLIENT client *c = request ? client_open(args, err) : NULL;
    return c ? client_call(c, NULL, "POST", path, request, err) : NULL;
}

static int run_create(const cli_args *args, error *err)
{
    AUTO_JSON json_t *request = read_value(err);
    json_object_set_new(request, "name", json_from_text(span_of(cli_operand(args, 0))));
    AUTO_JSON json_t *secret = post(args, "/secrets", request, err);
    return cli_print_made(args, secret, "placeholder");
}

static int run_update(const cli_args *args, error *err)
{
    AUTO_JSON json_t *request = read_value(err);
    AUTO_FREE char *name = client_escape(cli_operand(args, 0));
    AUTO_FREE char *path = xasprintf("/secrets/%s", name);
    AUTO_JSON json_t *secret = post(args, path, request, err);
    return secret ? CLI_OK : CLI_FAILED;
}

static void fill_secrets(json_t *table, const json_t *secrets)
{
    table_add_row(table, "SECRET", "NAME", "TEAM", "UPDATED", NULL);
    size_t index;
    json_t *secret;
    json_array_foreach (secrets, index, secret)
        table_add_row(table, json_get_string(secret, "secretID"), json_get_string(secret, "name"),
                      json_get_string(secret, "team"),
                      units_moment(json_get_string(secret, "updatedAt")).text, NULL);
}

static int run_list(const cli_args *args, error *err)
{
    AUTO_CLIENT client *c = client_open(args, err);
    AUTO_JSON json_t *secrets = c ? client_get_pages(c, "/secrets?limit=1000", err) : NULL;
    return table_show(args, secrets, fill_secrets);
}

static int run_delete(const cli_args *args, error *err)
{
    return client_delete_operands(args, "/secrets", err) ? CLI_OK : CLI_FAILED;
}

static const cli_example create_examples[] = {
    {"Let a sandbox use a token that it cannot read",
     "cellbridge create --header \"api.example.com=Authorization: Bearer "
     "$(cellbridge secret create token < token.txt)\""},
    {0},
};

CLI_COMMAND(create_command, .name = "secret create", .operands = "NAME",
            .summary = "Store a secret, and print its placeholder",
            .description = "The value is read from standard input, and cannot be read back.",
            .group = CLI_GROUP_SANDBOXES, .examples = create_examples, .has_json = true,
            .calls_bridge = true, .run = run_create);

static const cli_example update_examples[] = {
    {"Running sandboxes use it at once", "cellbridge secret update token < new-token.txt"},
    {0},
};

CLI_COMMAND(update_command, .name = "secret update", .operands = "SECRET",
            .summary = "Give a secret a new value, from standard input",
            .group = CLI_GROUP_SANDBOXES, .examples = update_examples, .calls_bridge = true,
            .run = run_update);

static const cli_example list_examples[] = {{"See their names", "cellbridge secret list"}, {0}};

CLI_COMMAND(list_command, .name = "secret list", .summary = "List secrets",
            .group = CLI_GROUP_SANDBOXES, .examples = list_examples, .has_json = true,
            .calls_bridge = true, .run = run_list);

static const cli_example delete_examples[] = {
    {"Requests that need it are refused from now on", "cellbridge secret delete token"},
    {0},
};

CLI_COMMAND(delete_command, .name = "secret delete", .operands = "SECRET...",
            .summary = "Delete secrets", .group = CLI_GROUP_SANDBOXES, .examples = delete_examples,
            .calls_bridge = true, .run = run_delete);
