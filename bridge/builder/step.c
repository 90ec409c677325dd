#include "builder/step.h"

#include "base/json.h"
#include "base/string_list.h"
#include "builder/build_container.h"
#include "builder/download_settings.h"
#include "builder/layout.h"
#include "builder/report.h"
#include "builder/tree.h"

/* No prompts, and no caches left in the template. */
static const char *const INSTALLER_ENV[][2] = {
    {"DEBIAN_FRONTEND", "noninteractive"},
    {"NPM_CONFIG_CACHE", LAYOUT_SCRATCH "/npm-cache"},
    {"PIP_NO_CACHE_DIR", "1"},
    {"PIP_NO_INPUT", "1"},
    {"PIP_ROOT_USER_ACTION", "ignore"},
};

bool step_run(const draft *d, const char *script, const json_t *arguments,
              const step_options *options, error *err)
{
    AUTO_JSON json_t *env = json_deep_copy(options->env ? options->env : d->plan->default_env);
    AUTO(download_settings_release) download_settings settings = {0};
    if (options->downloads && !download_settings_collect(&settings, d->root_fd, env, err))
        return false;
    for (size_t i = 0; i < ARRAY_LEN(INSTALLER_ENV); i++)
        json_object_set_new(env, INSTALLER_ENV[i][0], json_string(INSTALLER_ENV[i][1]));
    AUTO_JSON json_t *command = json_pack("[ssss]", "/bin/sh", "-ec", script, "sh");
    json_array_extend(command, (json_t *)arguments);
    AUTO_STRING_LIST char **argv = string_list_from_array(command);
    AUTO_STRING_LIST char **variables = string_list_from_env(env);

    report_relay relay;
    if (!report_relay_start(&relay, err))
        return false;
    build_container_step step = {
        .root = d->root,
        .borrows_host = d->plan->borrows_host,
        .as_root = options->as_root,
        .argv = argv,
        .env = variables,
        .cwd = tree_has(d->root_fd, LAYOUT_HOME) ? LAYOUT_HOME : "/",
        .inputs = settings.inputs,
        .input_count = settings.input_count,
        .input_fd = options->input_fd ? *options->input_fd : -1,
        .output_fd = relay.input_fd,
    };
    bool succeeded = build_container_run(&step, err);
    report_relay_finish(&relay, succeeded);
    return succeeded;
}
