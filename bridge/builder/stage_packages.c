/* The stages that install packages with npm and pip. */
#include "base/alloc.h"
#include "base/json.h"
#include "builder/layout.h"
#include "builder/step.h"
#include "builder/tree.h"

static const char NPM_INSTALL[] =
    "command -v npm >/dev/null || { echo 'npm is not installed in /usr'; exit 1; }\n"
    "npm install --global --install-links --no-fund --no-audit --no-update-notifier \"$@\"";

/* compileall uses every core, where pip uses one. It fails on the samples of bad syntax that some
 * packages hold. */
static const char PIP_INSTALL[] =
    "pip install --no-compile --progress-bar off \"$@\"\n"
    "echo Compiling\n"
    "python -W ignore -m compileall -qq -j 0 -x /tests/ " LAYOUT_VENV "/lib || true";

/* Where pip installs depends on the image, so it does the compiling too. */
static const char PIP_INSTALL_IN_IMAGE[] = "pip install --progress-bar off \"$@\"";

static bool is_local(const char *package)
{
    return *package == '.' || *package == '/';
}

static bool describe_file(const plan *p, const char *key, const char *name, fingerprint *inputs,
                          error *err)
{
    AUTO_FREE char *path = recipe_find_inside(p->recipe, name, err);
    return (path && fingerprint_add_files(inputs, path, err)) ||
           recipe_blame(p->recipe, key, name, err);
}

static bool describe_list(const plan *p, const char *key, const json_t *packages,
                          fingerprint *inputs, error *err)
{
    fingerprint_add_json(inputs, packages);
    for (size_t i = 0; i < json_array_size(packages); i++) {
        const char *package = json_string_value(json_array_get(packages, i));
        if (is_local(package) && !describe_file(p, key, package, inputs, err))
            return false;
    }
    return true;
}

/* Copies a file or folder of the recipe into the draft, and adds its path there to `arguments`. */
static bool add_file(const draft *d, const char *name, json_t *arguments, error *err)
{
    AUTO_FREE char *path = recipe_find_inside(d->plan->recipe, name, err);
    if (!path)
        return false;
    /* A wheel's file name says what it is, so it is kept. */
    AUTO_FREE char *copy =
        xasprintf("%s/%zu%s", LAYOUT_SCRATCH, json_array_size(arguments), strrchr(path, '/'));
    json_array_append_new(arguments, json_from_text(span_of(copy)));
    return tree_copy(path, d->root_fd, copy, &(tree_copy_options){.owner = TREE_USER}, err);
}

static bool install(const draft *d, const char *script, const json_t *packages, json_t *arguments,
                    error *err)
{
    for (size_t i = 0; i < json_array_size(packages); i++) {
        json_t *package = json_array_get(packages, i);
        if (!is_local(json_string_value(package)))
            json_array_append(arguments, package);
        else if (!add_file(d, json_string_value(package), arguments, err))
            return false;
    }
    return step_run(d, script, arguments, &(step_options){.downloads = true}, err) ||
           error_wrap(err, "the installer failed, as its output above says");
}

/* The key that a failure is put down to, when kernels may have brought all the packages. */
static const char *first_key(const recipe *r, const char *key, const char *other)
{
    return recipe_get(r, key) ? key : recipe_get(r, other) ? other : "kernels";
}

static bool npm_applies(const plan *p)
{
    return json_array_size(p->npm) > 0;
}

static bool npm_describe(const plan *p, fingerprint *inputs, error *err)
{
    return describe_list(p, "npm", p->npm, inputs, err);
}

static bool npm_run(const draft *d, error *err)
{
    const recipe *r = d->plan->recipe;
    AUTO_JSON json_t *arguments = json_array();
    return install(d, NPM_INSTALL, d->plan->npm, arguments, err) ||
           recipe_blame(r, first_key(r, "npm", "kernels"), NULL, err);
}

static bool pip_applies(const plan *p)
{
    return json_array_size(p->packages) > 0 || recipe_get(p->recipe, "requirements");
}

static bool pip_describe(const plan *p, fingerprint *inputs, error *err)
{
    const char *requirements = recipe_text(p->recipe, "requirements");
    return (!requirements || describe_file(p, "requirements", requirements, inputs, err)) &&
           describe_list(p, "packages", p->packages, inputs, err);
}

static bool pip_run(const draft *d, error *err)
{
    const recipe *r = d->plan->recipe;
    const char *requirements = recipe_text(r, "requirements");
    AUTO_JSON json_t *arguments = requirements ? json_pack("[s]", "-r") : json_array();
    const char *script = d->plan->on_image ? PIP_INSTALL_IN_IMAGE : PIP_INSTALL;
    return ((!requirements || add_file(d, requirements, arguments, err)) &&
            install(d, script, d->plan->packages, arguments, err)) ||
           recipe_blame(r, first_key(r, "packages", "requirements"), NULL, err);
}

const stage STAGE_NPM = {"npm packages", npm_applies, npm_describe, npm_run};
const stage STAGE_PIP = {"Python packages", pip_applies, pip_describe, pip_run};
