/* `cellbridge template build`, `list` and `delete`. None needs a running bridge. */
#include "base/json.h"
#include "base/paths.h"
#include "builder/build.h"
#include "cli/table.h"
#include "command/cli.h"

#include <dirent.h>

static const char DEFAULT_PYTHON[] = "/usr/bin/python3";

static json_t *describe(const template *t)
{
    json_t *languages = json_array();
    for (size_t i = 0; i < template_kernel_count(t); i++)
        json_array_append_new(languages, json_string(template_kernel_at(t, i)->language));
    return json_pack("{s:s, s:s, s:s, s:O*, s:o, s:s*, s:O*}", "name", template_name(t), "version",
                     template_version(t), "description", template_description(t), "aliases",
                     template_aliases(t), "languages", languages, "path", template_dir(t), "image",
                     template_image(t));
}

static int run_build(const cli_args *args, error *err)
{
    const char *python = cli_value(args, "python");
    build_options options = {python ? python : DEFAULT_PYTHON, cli_flag(args, "fresh")};
    AUTO_TEMPLATE template *built = build_template(cli_operand(args, 0), &options, err);
    if (!built)
        return CLI_FAILED;
    if (cli_flag(args, "json")) {
        AUTO_JSON json_t *description = describe(built);
        cli_print_json(description);
    }
    return CLI_OK;
}

static int run_delete(const cli_args *args, error *err)
{
    return build_delete_template(cli_operand(args, 0), err) ? CLI_OK : CLI_FAILED;
}

/* A shipped template that has not been built has a null version. */
static void add_unbuilt(json_t *rows)
{
    AUTO_FREE char *recipes = paths_lib("recipes");
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(recipes, &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        AUTO_FREE struct dirent *entry = entries[i];
        AUTO_FREE char *shipped = build_find_shipped(entry->d_name);
        AUTO_TEMPLATE template *built = shipped ? template_open(entry->d_name, NULL) : NULL;
        if (shipped && !built)
            json_array_append_new(rows, json_pack("{s:s, s:n}", "name", entry->d_name, "version"));
    }
}

static void fill_templates(json_t *table, const json_t *rows)
{
    table_add_row(table, "NAME", "VERSION", "LANGUAGES", NULL);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        const json_t *languages = json_object_get(row, "languages");
        const char *version = json_get_string(row, "version");
        AUTO_BUFFER buffer names = {0};
        for (size_t j = 0; j < json_array_size(languages); j++)
            buffer_printf(&names, "%s%s", j ? ", " : "",
                          json_string_value(json_array_get(languages, j)));
        table_add_row(table, json_get_string(row, "name"), version ? version : "not built",
                      buffer_string(&names), NULL);
    }
}

static int run_list(const cli_args *args, error *err)
{
    AUTO_JSON json_t *names = template_names();
    AUTO_JSON json_t *rows = json_array();
    int status = CLI_OK;
    for (size_t i = 0; i < json_array_size(names); i++) {
        AUTO_TEMPLATE template *t = template_open(json_string_value(json_array_get(names, i)), err);
        if (t)
            json_array_append_new(rows, describe(t));
        else
            status = CLI_FAILED;
    }
    add_unbuilt(rows);
    table_show(args, rows, fill_templates);
    return status;
}

static const cli_option BUILD_OPTIONS[] = {
    {"python", "FILE", .help = "the interpreter to copy into the template [/usr/bin/python3]"},
    {"fresh", .help = "install packages and run the set-up command again, though nothing changed"},
    {0},
};

static const cli_example BUILD_EXAMPLES[] = {
    {"Build the template in a folder", "cellbridge template build ./my-template"},
    {"Build a shipped template", "cellbridge template build polyglot"},
    {0},
};

static const cli_example LIST_EXAMPLES[] = {
    {"See which languages each template has", "cellbridge template list"},
    {0},
};

CLI_COMMAND(template_build_command, .name = "template build", .operands = "DIR",
            .summary = "Build a template",
            .description = "Builds the template that DIR/template.yaml describes, or else "
                           "DIR/Dockerfile. In place of DIR, give the name of a shipped template.\n"
                           "What has not changed is reused. New sandboxes get the new version at "
                           "once, and existing ones keep theirs. If the build fails, the old "
                           "version stays current.",
            .group = CLI_GROUP_TEMPLATES, .options = BUILD_OPTIONS, .examples = BUILD_EXAMPLES,
            .has_json = true, .run = run_build);

CLI_COMMAND(template_list_command, .name = "template list", .summary = "List the templates",
            .description = "Lists the built templates with their languages, and the shipped ones "
                           "that have not been built.",
            .group = CLI_GROUP_TEMPLATES, .examples = LIST_EXAMPLES, .has_json = true,
            .run = run_list);

CLI_COMMAND(template_delete_command, .name = "template delete", .operands = "NAME",
            .summary = "Delete a template",
            .description = "No new sandbox can be made from it. The sandboxes and snapshots that "
                           "use it go on working, and the files that nothing uses are removed.",
            .group = CLI_GROUP_TEMPLATES,
            .examples = (const cli_example[]){{"Delete a template", "cellbridge template delete "
                                                                    "forecasting"},
                                              {0}},
            .run = run_delete);
