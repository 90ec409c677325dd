/* The stages that make an image's files a sandbox's root, with the programs of bridge/image. */
#include "base/alloc.h"
#include "base/json.h"
#include "base/paths.h"
#include "builder/host_settings.h"
#include "builder/image_config.h"
#include "builder/step.h"
#include "builder/tree.h"
#include "templates/image_layout.h"

#include <fcntl.h>

static const char FURNISH[] = IMAGE_SUPPLY " furnish " STAGE_FURNITURE_DIR;

/* The host's libraries are copied for the driver, and so follow it. */
static const char *const FURNISHED_FOR[] = {"runtime/image", "runtime/bin/driver"};

/* With these, a recipe can point to a Python that the image's environment does not. */
static const char *const CHOOSING_VARIABLES[] = {"PATH", "VIRTUAL_ENV", "CONDA_PREFIX"};

static bool describe_furniture(const plan *p, fingerprint *inputs, error *err)
{
    (void)p;
    for (size_t i = 0; i < ARRAY_LEN(FURNISHED_FOR); i++) {
        AUTO_FREE char *path = paths_lib(FURNISHED_FOR[i]);
        if (!fingerprint_add_files(inputs, path, err))
            return false;
    }
    return true;
}

static bool make_furniture(const draft *d, error *err)
{
    return step_run(d, FURNISH, NULL, &(step_options){.as_root = true}, err);
}

/* Those of `adapt adopt`. */
static json_t *make_arguments(const plan *p)
{
    const json_t *config = p->image->config;
    AUTO_JSON json_t *env = image_config_env(config);
    for (size_t i = 0; i < ARRAY_LEN(CHOOSING_VARIABLES); i++) {
        json_t *value = json_object_get(recipe_get(p->recipe, "env"), CHOOSING_VARIABLES[i]);
        if (value)
            json_object_set(env, CHOOSING_VARIABLES[i], value);
    }
    AUTO_BUFFER buffer text = {0};
    json_write(&text, env);
    return json_pack("[sss]", buffer_string(&text), image_config_setting(config, "WorkingDir"),
                     image_config_setting(config, "User"));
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
           tree_copy(d->plan->furniture, d->root_fd, "/", &(tree_copy_options){0}, err) &&
           host_settings_copy(d, err);
}

static bool run_scripts(const draft *d, error *err)
{
    AUTO_JSON json_t *arguments = make_arguments(d->plan);
    AUTO_JSON json_t *env = json_object();
    step_options options = {.env = env, .as_root = true, .downloads = true};
    return (step_run(d, IMAGE_ADAPT " prepare", NULL, &options, err) &&
            step_run(d, IMAGE_ADAPT " adopt \"$@\"", arguments, &options, err)) ||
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
