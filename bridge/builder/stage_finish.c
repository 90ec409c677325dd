/* The last stage of every template. It is the one that changes most, and the quickest. */
#include "base/alloc.h"
#include "base/json.h"
#include "builder/host_settings.h"
#include "builder/layout.h"
#include "builder/libraries.h"
#include "builder/seal.h"
#include "builder/skeleton.h"
#include "builder/step.h"
#include "builder/tree.h"
#include "templates/image_layout.h"

#include <fcntl.h>
#include <sys/stat.h>

/* Without these, each sandbox would scan the fonts for its first chart. */
static const char INDEX_FONTS[] =
    "! command -v fc-cache >/dev/null || fc-cache --system-only || true\n"
    "rm -f " LAYOUT_MATPLOTLIB "/fontlist-*.json\n"
    "python -c 'import matplotlib.font_manager' 2>/dev/null || true";

static const char RUN_IN_BASH[] = "exec \"$(command -v bash || command -v sh)\" -ec \"$1\" setup";

static const char IMPORT_MODULES[] =
    "python -c 'import sys; [__import__(name) for name in [\"IPython\", *sys.argv[1:]]]' \"$@\"";

static const char IMPORT_MODULES_IN_IMAGE[] =
    IMAGE_SHIMS "/python -c 'import sys; [__import__(name) for name in sys.argv[1:]]' \"$@\"";

static bool applies(const plan *p)
{
    (void)p;
    return true;
}

static bool describe_copy(const plan *p, const char *source, const char *target,
                          fingerprint *inputs, error *err)
{
    if (p->borrows_host && skeleton_is_borrowed(target))
        return error_set(err, ERR_INVALID,
                         "%s is in a folder that the sandbox borrows from the host; put it in "
                         "/opt or " LAYOUT_VENV "/bin, or give the template a `rootfs`",
                         target);
    AUTO_FREE char *path = recipe_find_inside(p->recipe, source, err);
    return path && fingerprint_add_files(inputs, path, err);
}

static bool describe(const plan *p, fingerprint *inputs, error *err)
{
    host_settings_describe(p, inputs);
    fingerprint_add_json(inputs, p->env);
    fingerprint_add_json(inputs, p->preload);
    fingerprint_add_json(inputs, p->kernel_setups);
    fingerprint_add_json(inputs, recipe_get(p->recipe, "setup"));
    fingerprint_add_json(inputs, recipe_get(p->recipe, "files"));
    const char *source;
    json_t *target;
    json_object_foreach (recipe_get(p->recipe, "files"), source, target)
        if (!describe_copy(p, source, json_string_value(target), inputs, err))
            return recipe_blame(p->recipe, "files", source, err);
    return true;
}

/* As with cp, a file goes into a target that is a folder or ends with "/". */
static bool copy_in(const draft *d, const char *source, const char *target, error *err)
{
    AUTO_FREE char *path = recipe_find_inside(d->plan->recipe, source, err);
    if (!path)
        return false;
    struct stat info;
    AUTO_FD int folder = tree_open(d->root_fd, target, O_PATH | O_DIRECTORY, NULL);
    bool goes_inside = stat(path, &info) == 0 && !S_ISDIR(info.st_mode) &&
                       (folder >= 0 || target[strlen(target) - 1] == '/');
    AUTO_FREE char *copy =
        goes_inside ? xasprintf("%s/%s", target, basename(source)) : xstrdup(target);
    return tree_copy(path, d->root_fd, copy, &(tree_copy_options){.owner = TREE_USER}, err);
}

static bool copy_files(const draft *d, error *err)
{
    const char *source;
    json_t *target;
    json_object_foreach (recipe_get(d->plan->recipe, "files"), source, target)
        if (!copy_in(d, source, json_string_value(target), err))
            return recipe_blame(d->plan->recipe, "files", source, err);
    return true;
}

static bool run_script(const draft *d, const json_t *script, const char *key, error *err)
{
    AUTO_JSON json_t *arguments = json_pack("[O]", script);
    step_options options = {.env = d->plan->env, .as_root = true, .downloads = true};
    return step_run(d, RUN_IN_BASH, arguments, &options, err) ||
           recipe_blame(d->plan->recipe, key, NULL, err);
}

static bool set_up(const draft *d, error *err)
{
    for (size_t i = 0; i < json_array_size(d->plan->kernel_setups); i++)
        if (!run_script(d, json_array_get(d->plan->kernel_setups, i), "kernels", err))
            return false;
    const json_t *script = recipe_get(d->plan->recipe, "setup");
    return !script || run_script(d, script, "setup", err);
}

static bool check_imports(const draft *d, error *err)
{
    const char *script = d->plan->on_image ? IMPORT_MODULES_IN_IMAGE : IMPORT_MODULES;
    if (step_run(d, script, d->plan->preload, &(step_options){.env = d->plan->env}, err))
        return true;
    error_prefix(err, "Python could not import a module, as its output above says");
    return recipe_blame(d->plan->recipe, "preload", NULL, err);
}

static bool check_cells(const draft *d, error *err)
{
    if (step_run(d, IMAGE_LOADER " " IMAGE_CHECK, NULL, &(step_options){.env = d->plan->env}, err))
        return true;
    error_format(err, ERR_UNSUPPORTED, "cells do not run in this image, as the output above says");
    return recipe_blame(d->plan->recipe, "image", NULL, err);
}

static bool run(const draft *d, error *err)
{
    bool on_image = d->plan->on_image;
    /* Sealing gives `user` what the set-up command wrote, before the imports are tried as them. */
    return host_settings_copy(d, err) && copy_files(d, err) &&
           (on_image || libraries_index(d, err)) && set_up(d, err) &&
           step_run(d, INDEX_FONTS, NULL, &(step_options){.as_root = true}, err) &&
           seal_root(d->root, on_image, err) && (!on_image || check_cells(d, err)) &&
           check_imports(d, err);
}

const stage STAGE_FINISH = {"files, set-up and caches", applies, describe, run};
