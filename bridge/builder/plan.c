#include "builder/plan.h"

#include "base/alloc.h"
#include "base/json.h"
#include "base/paths.h"
#include "templates/image_layout.h"

/* Those that need nothing beyond what every template has. */
static const char *const STANDARD_LANGUAGES[] = {"python", "bash"};

char *plan_common_path(const char *name)
{
    AUTO_FREE char *relative = xasprintf("recipes/common/%s", name);
    return paths_lib(relative);
}

static void add_missing(json_t *list, const json_t *items)
{
    for (size_t i = 0; i < json_array_size(items); i++) {
        json_t *item = json_array_get(items, i);
        bool present = false;
        for (size_t j = 0; !present && j < json_array_size(list); j++)
            present = json_equal(json_array_get(list, j), item);
        if (!present)
            json_array_append(list, item);
    }
}

static bool refuse_language(const plan *p, json_t *shipped, const char *language, error *err)
{
    AUTO_BUFFER buffer known = {0};
    const char *name;
    json_t *kernel;
    json_object_foreach (shipped, name, kernel)
        buffer_printf(&known, "%s%s", known.len ? ", " : "", name);
    error_format(err, ERR_INVALID, "'%s' needs a `kernelspec` or an `argv`, as it is none of: %s",
                 language, buffer_string(&known));
    return recipe_blame(p->recipe, "kernels", language, err);
}

/* A kernel that does not say how it starts is the shipped one, with any fields changed. */
static bool add_kernels(plan *p, json_t *shipped, error *err)
{
    for (size_t i = 0; !p->parent && i < ARRAY_LEN(STANDARD_LANGUAGES); i++)
        json_object_set(p->kernels, STANDARD_LANGUAGES[i],
                        json_object_get(shipped, STANDARD_LANGUAGES[i]));
    const char *language;
    json_t *given;
    json_object_foreach (recipe_get(p->recipe, "kernels"), language, given) {
        bool is_own = json_object_get(given, "argv") || json_object_get(given, "kernelspec");
        json_t *kernel =
            is_own ? json_object() : json_deep_copy(json_object_get(shipped, language));
        if (!kernel)
            return refuse_language(p, shipped, language, err);
        json_object_update_recursive(kernel, given);
        json_object_set_new(p->kernels, language, kernel);
        add_missing(p->packages, json_object_get(kernel, "packages"));
        add_missing(p->npm, json_object_get(kernel, "npm"));
        json_array_append(p->kernel_setups, json_object_get(kernel, "setup"));
    }
    return true;
}

void plan_use_image_env(plan *p, const json_t *env)
{
    json_decref(p->env);
    json_decref(p->default_env);
    p->env = json_deep_copy(env);
    json_object_update(p->env, recipe_get(p->recipe, "env"));
    p->default_env = json_deep_copy(env);
    json_object_set_new(p->default_env, "PATH",
                        json_sprintf(IMAGE_SHIMS ":%s", json_get_string(env, "PATH") ?: ""));
}

bool plan_make(plan *p, const recipe *source, const template *parent, const char *python,
               error *err)
{
    AUTO_FREE char *defaults_path = plan_common_path("defaults.yaml");
    AUTO_RECIPE recipe *defaults = recipe_load(defaults_path, err);
    if (!defaults)
        return false;
    *p = (plan){
        .recipe = source,
        .parent = parent,
        .python = python,
        .borrows_host = parent ? template_borrows_host(parent)
                               : !recipe_get(source, "rootfs") && !recipe_get(source, "image"),
        .on_image = parent ? template_image(parent) : recipe_get(source, "image"),
        .default_env = json_incref(recipe_get(defaults, "env")),
        .env = json_deep_copy(parent ? template_env(parent) : recipe_get(defaults, "env")),
        .preload = json_array(),
        .kernels = json_object(),
        .packages = json_array(),
        .npm = json_array(),
        .kernel_setups = json_array(),
    };
    json_object_update(p->env, recipe_get(source, "env"));
    if (parent && p->on_image)
        plan_use_image_env(p, template_env(parent));
    if (parent)
        add_missing(p->preload, json_object_get(template_manifest(parent), "preload"));
    add_missing(p->preload, recipe_get(source, "preload"));
    json_array_extend(p->packages, recipe_get(source, "packages"));
    json_array_extend(p->npm, recipe_get(source, "npm"));
    return add_kernels(p, recipe_get(defaults, "kernels"), err);
}

void plan_release(plan *p)
{
    image_free(p->image);
    free(p->furniture);
    json_decref(p->default_env);
    json_decref(p->env);
    json_decref(p->preload);
    json_decref(p->kernels);
    json_decref(p->packages);
    json_decref(p->npm);
    json_decref(p->kernel_setups);
}
