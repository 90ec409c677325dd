#include "cli/new_sandbox.h"

#include "base/json.h"
#include "builder/build.h"
#include "cli/self.h"

bool new_sandbox_check_options(const cli_args *args, error *err)
{
    static const cli_option options[] = {NEW_SANDBOX_OPTIONS};
    if (!cli_flag(args, "sandbox"))
        return !cli_flag(args, "context") ||
               error_set(err, ERR_INVALID, "--context needs --sandbox");
    for (size_t i = 0; i < ARRAY_LEN(options); i++) {
        if (cli_flag(args, options[i].name))
            return error_set(err, ERR_INVALID, "--%s is for a new sandbox, so not with --sandbox",
                             options[i].name);
    }
    return true;
}

static bool copy_limit(const cli_args *args, const char *option, json_t *request, const char *field,
                       error *err)
{
    int64_t value = 0;
    if (!cli_integer(args, option, 1, INT32_MAX, &value, err))
        return false;
    if (value)
        json_object_set_new(request, field, json_integer(value));
    return true;
}

json_t *new_sandbox_request(const cli_args *args, error *err)
{
    json_t *env = cli_pairs(args, "env", err);
    if (!env)
        return NULL;
    const char *name = cli_value(args, "template");
    AUTO_JSON json_t *request = json_pack("{s:o, s:i, s:o}", "templateID",
                                          json_from_text(span_of(name ? name : TEMPLATE_DEFAULT)),
                                          "timeout", 0, "envVars", env);
    if (cli_flag(args, "isolation"))
        json_object_set_new(request, "isolation",
                            json_from_text(span_of(cli_value(args, "isolation"))));
    if (cli_flag(args, "no-internet"))
        json_object_set_new(request, "allow_internet_access", json_false());
    if (json_object_set_new(request, "network", network_from_options(args, err)) < 0)
        return NULL;
    if (cli_flag(args, "mount") &&
        json_object_set_new(request, "mounts", mount_option_read(args, err)) < 0)
        return NULL;
    if (cli_flag(args, "volume") &&
        json_object_set_new(request, "volumeMounts", mount_option_read_volumes(args, err)) < 0)
        return NULL;
    if (!copy_limit(args, "cpus", request, "cpuCount", err) ||
        !copy_limit(args, "memory", request, "memoryMB", err))
        return NULL;
    return TAKE(request);
}

bool new_sandbox_prepare(const client *c, const char *template_name, error *err)
{
    if (!client_is_private(c))
        return true;
    error missing = {0};
    template_free(template_open(template_name, &missing));
    AUTO_FREE char *recipe =
        missing.code == ERR_NOT_FOUND ? build_find_shipped(template_name) : NULL;
    if (!recipe)
        return true;
    fprintf(stderr, "Building the template '%s'. This happens once.\n", template_name);
    const char *words[] = {"template", "build", recipe, NULL};
    return self_run(SELF_COMMAND_LINE, words, STDERR_FILENO, err);
}

json_t *new_sandbox_create(client *c, const json_t *request, error *err)
{
    if (!new_sandbox_prepare(c, json_get_string(request, "templateID"), err))
        return NULL;
    return client_call(c, NULL, "POST", "/sandboxes", request, err);
}
