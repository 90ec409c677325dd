/* The stages that make an image's files a sandbox's root. The scripts in bridge/image do the work.
 */
#include "base/alloc.h"
#include "base/json.h"
#include "base/paths.h"
#include "builder/host_settings.h"
#include "builder/step.h"
#include "builder/tree.h"
#include "templates/image_manifest.h"

#include <fcntl.h>

static const char FURNISH[] =
    "python -B " PATHS_RUNTIME_MOUNT "/image/furnish.py " STAGE_FURNITURE_DIR;

/* The host's libraries are copied for the driver, and so follow it. */
static const char *const FURNISHED_FOR[] = {"runtime/image", "runtime/bin/driver"};

/* With these, a recipe can point to a Python that the image's environment does not. */
static const char *const CHOOSING_VARIABLES[] = {"PATH", "VIRTUAL_ENV", "CONDA_PREFIX"};

static bool describe_furniture(const plan *p, fingerprint *inputs, error *err)
{
    plan own_root = *p;
    own_root.borrows_host = false;
    host_settings_describe(&own_root, inputs);
    for (size_t i = 0; i < ARRAY_LEN(FURNISHED_FOR); i++) {
        AUTO_FREE char *path = paths_lib(FURNISHED_FOR[i]);
        if (!fingerprint_add_files(inputs, path, err))
            return false;
    }
    return true;
}

static bool make_furniture(const draft *d, error *err)
{
    return host_settings_copy(d, err) &&
           step_run(d, FURNISH, NULL, &(step_options){.as_root = true}, err);
}

/* Those of adopt.py. */
static json_t *make_arguments(const plan *p)
{
    const json_t *settings = json_object_get(p->image->config, "config");
    const json_t *variables = json_object_get(settings, "Env");
    AUTO_JSON json_t *env = json_object();
    for (size_t i = 0; i < json_array_size(variables); i++) {
        const char *variable = json_string_value(json_array_get(variables, i)) ?: "";
        size_t name_len = strcspn(variable, "=");
        if (name_len > 0 && variable[name_len])
            json_object_setn_new(env, variable, name_len, json_string(variable + name_len + 1));
    }
    for (size_t i = 0; i < ARRAY_LEN(CHOOSING_VARIABLES); i++) {
        json_t *value = json_object_get(recipe_get(p->recipe, "env"), CHOOSING_VARIABLES[i]);
        if (value)
            json_object_set(env, CHOOSING_VARIABLES[i], value);
    }
    AUTO_BUFFER buffer text = {0};
    json_write(&text, env);
    return json_pack("[sss]", buffer_string(&text), json_get_string(settings, "WorkingDir") ?: "",
                     json_get_string(settings, "User") ?: "");
}

static bool describe_adoption(const plan *p, fingerprint *inputs, error *err)
{
    (void)err;
    AUTO_JSON json_t *arguments = make_arguments(p);
    fingerprint_add_json(inputs, p->image->diff_ids);
    fingerprint_add_json(inputs, arguments);
    return true;
}

static bool furnish(const draft *d, error *err)
{
    AUTO_FD int shell = tree_open(d->root_fd, "/bin/sh", O_PATH, NULL);
    if (shell < 0)
        return error_set(err, ERR_UNSUPPORTED,
                         "it has no /bin/sh, and a sandbox needs that, Bash and glibc");
    /* A step would find the host's own mounted on those two. */
    return tree_remove(d->root_fd, "/etc/resolv.conf", err) &&
           tree_remove(d->root_fd, "/etc/hosts", err) && tree_remove(d->root_fd, IMAGE_TOP, err) &&
           tree_remove(d->root_fd, PATHS_RUNTIME_MOUNT, err) &&
           tree_copy(d->plan->furniture, d->root_fd, "/", &(tree_copy_options){0}, err);
}

static bool run_scripts(const draft *d, error *err)
{
    AUTO_JSON json_t *arguments = make_arguments(d->plan);
    AUTO_JSON json_t *env = json_object();
    step_options options = {.env = env, .as_root = true, .downloads = true};
    return (step_run(d, IMAGE_RUN " prepare", NULL, &options, err) &&
            step_run(d, IMAGE_RUN " adopt \"$@\"", arguments, &options, err)) ||
           error_wrap(err, "it cannot run cells, as the output above says");
}

static bool adopt(const draft *d, error *err)
{
    return (furnish(d, err) && run_scripts(d, err)) ||
           recipe_blame(d->plan->recipe, "image", NULL, err);
}

const stage STAGE_FURNITURE = {"the host's Python and libraries", NULL, describe_furniture,
                               make_furniture};
const stage STAGE_ADOPT = {"the kernels", NULL, describe_adoption, adopt};
