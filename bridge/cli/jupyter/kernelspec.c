/* `cellbridge kernelspec install`: offers sandboxed kernels to Jupyter and its relatives. */
#include "base/alloc.h"
#include "base/file.h"
#include "base/paths.h"
#include "cli/jupyter/kernel_sandbox.h"
#include "templates/languages.h"

#include <ctype.h>

static char *kernels_dir(const cli_args *args, error *err)
{
    const struct {
        const char *parent, *rest;
    } places[] = {
        {cli_value(args, "prefix"), "share/jupyter/kernels"},
        {getenv("JUPYTER_DATA_DIR"), "kernels"},
        {getenv("XDG_DATA_HOME"), "jupyter/kernels"},
        {getenv("HOME"), ".local/share/jupyter/kernels"},
    };
    for (size_t i = 0; i < ARRAY_LEN(places); i++) {
        if (places[i].parent && *places[i].parent)
            return xasprintf("%s/%s", places[i].parent, places[i].rest);
    }
    error_set(err, ERR_INVALID, "HOME is not set: give --prefix");
    return NULL;
}

static bool check_name(const char *name, error *err)
{
    bool is_plain = isalnum((unsigned char)*name);
    for (const char *c = name; *c; c++)
        is_plain &= isalnum((unsigned char)*c) || strchr("._-", *c);
    return is_plain ||
           error_set(err, ERR_INVALID, "--name takes letters, digits, '.', '_' and '-'");
}

/* An object like that of template_languages. */
static json_t *chosen_languages(const cli_args *args, error *err)
{
    const char *template_name = cli_value(args, "template");
    const char *language = cli_value(args, "language");
    if (!language && cli_flag(args, "sandbox"))
        language = "python";
    /* With a language, the template need not be one of this user's: it may be a snapshot. */
    if (template_name && !language) {
        AUTO_TEMPLATE template *t = template_open(template_name, err);
        return t ? template_languages_of(t) : NULL;
    }
    AUTO_JSON json_t *all = template_languages(template_catalog());
    if (!language)
        return TAKE(all);
    json_t *offer = json_object_get(all, language);
    if (!offer)
        error_set(err, ERR_NOT_FOUND, "no built template has the language '%s'", language);
    return offer ? json_pack("{s:O}", language, offer) : NULL;
}

static void add_option(json_t *argv, const char *name, const char *value)
{
    if (!value)
        return;
    AUTO_FREE char *word = xasprintf("--%s=%s", name, value);
    json_array_append_new(argv, json_from_text(span_of(word)));
}

static void pass_on(json_t *argv, const cli_args *args, const cli_option *option)
{
    if (!option->value && cli_flag(args, option->name)) {
        json_array_append_new(argv, json_sprintf("--%s", option->name));
    } else if (option->repeats) {
        for (const char *const *value = cli_values(args, option->name); *value; value++)
            add_option(argv, option->name, *value);
    } else if (option->value) {
        add_option(argv, option->name, cli_value(args, option->name));
    }
}

static json_t *launcher_argv(const cli_args *args, const char *language, const json_t *offer)
{
    static const cli_option passed_on[] = {KERNEL_SANDBOX_OPTIONS};
    AUTO_FREE char *program = paths_executable();
    json_t *argv = json_pack("[o, s]", json_from_text(span_of(program)), "kernel");
    add_option(argv, "language", language);
    if (!cli_flag(args, "template") && !cli_flag(args, "sandbox"))
        add_option(argv, "template", json_get_string(offer, "template"));
    for (size_t i = 0; i < ARRAY_LEN(passed_on); i++)
        pass_on(argv, args, &passed_on[i]);

    add_option(argv, "url", cli_value(args, "url"));
    const char *state_dir = cli_value(args, "state-dir");
    AUTO_FREE char *absolute = state_dir ? realpath(state_dir, NULL) : NULL;
    add_option(argv, "state-dir", absolute ?: state_dir);
    /* Clients append arguments of their own, meant for ipykernel. */
    json_array_append_new(argv, json_string("--"));
    json_array_append_new(argv, json_string("{connection_file}"));
    return argv;
}

static bool write_spec(const cli_args *args, const char *dir, const char *name,
                       const char *language, const json_t *offer, error *err)
{
    AUTO_JSON json_t *spec = json_pack(
        "{s:o, s:o, s:s, s:s, s:{s:b, s:[s]}}", "argv", launcher_argv(args, language, offer),
        "display_name", json_sprintf("%s (%s)", json_get_string(offer, "display_name"), name),
        "language", language, "interrupt_mode", "message", "metadata", "debugger",
        strcmp(language, "python") == 0, "supported_encryption", "curve");
    AUTO_FREE char *text = json_dumps(spec, JSON_INDENT(2));
    AUTO_FREE char *path = xasprintf("%s/%s-%s/kernel.json", dir, name, language);
    /* Variables and headers may hold secrets. */
    mode_t mode = cli_flag(args, "env") || cli_flag(args, "header") ? 0600 : 0644;
    if (!file_make_parents(AT_FDCWD, path, 0755, err) ||
        !file_replace(AT_FDCWD, path, span_of(text), mode, err))
        return false;
    printf("Installed %s-%s in %s\n", name, language, dir);
    return true;
}

static int run_install(const cli_args *args, error *err)
{
    const char *name = cli_value(args, "name") ?: "cellbridge";
    if (!check_name(name, err) || !new_sandbox_check_options(args, err) ||
        !mount_option_check(args, err))
        return CLI_USAGE;
    AUTO_FREE char *dir = kernels_dir(args, err);
    AUTO_JSON json_t *languages = dir ? chosen_languages(args, err) : NULL;
    if (!languages)
        return CLI_FAILED;
    const char *language;
    json_t *offer;
    json_object_foreach (languages, language, offer) {
        if (!write_spec(args, dir, name, language, offer, err))
            return CLI_FAILED;
    }
    if (!cli_flag(args, "upload") && !cli_flag(args, "mount") && !cli_flag(args, "sandbox"))
        puts("A kernel sees none of your files. To let it work in each notebook's folder, install "
             "with\n--mount . To copy some in, use --upload '*.csv', or set "
             "CELLBRIDGE_UPLOAD='*.csv:data'.");
    return CLI_OK;
}

static const cli_option options[] = {
    {"prefix", "DIR", .help = "install beneath DIR/share/jupyter [for this user]"},
    {"name", "NAME", .help = "call the kernelspecs NAME-LANGUAGE [cellbridge]"},
    {"language", "NAME", .help = "only this language [all; with --sandbox, python]"},
    KERNEL_SANDBOX_OPTIONS,
    {0},
};

static const cli_example examples[] = {
    {"Kernels that work in each notebook's own folder", "cellbridge kernelspec install --mount ."},
    {"Kernels that get the CSV files and the data folder beside each notebook",
     "cellbridge kernelspec install --upload '*.csv' --upload data"},
    {"A kernel, agent-python, that shares an agent's variables",
     "cellbridge kernelspec install --name agent --sandbox SANDBOX"},
    {0},
};

CLI_COMMAND(kernelspec_install_command, .name = "kernelspec install",
            .summary = "Offer sandboxed kernels to JupyterLab, VS Code and papermill",
            .description =
                "Writes cellbridge-python, and a kernelspec for each other language of the built "
                "templates. Each kernel gets a new sandbox, which lasts over restarts and is "
                "deleted at shutdown. If no bridge is running, a private one is started for it.\n"
                "A sandbox sees none of your files but those that --mount and --upload name, from "
                "the notebook's folder. A restart uploads those that have changed. At shutdown, "
                "other files that it wrote are saved in a new folder, unsaved-DATE.",
            .group = CLI_GROUP_CONNECT, .options = options, .examples = examples,
            .calls_bridge = true, .run = run_install);
