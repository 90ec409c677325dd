#include "builder/build.h"

#include "base/alloc.h"
#include "base/json.h"
#include "base/paths.h"
#include "builder/manifest.h"
#include "builder/report.h"

#include <sys/stat.h>

/* A recipe that is being built, and the one that is waiting to extend it. */
typedef struct lineage {
    const recipe *recipe;
    const struct lineage *child;
} lineage;

static template *build_recipe(const shelf *s, const lineage *line, const build_options *options,
                              error *err);

char *build_find_shipped(const char *name)
{
    AUTO_FREE char *recipes = paths_lib("recipes");
    AUTO_FREE char *file = xasprintf("%s/%s/template.yaml", recipes, name);
    if (!template_is_name(name) || access(file, F_OK) < 0)
        return NULL;
    return xasprintf("%s/%s", recipes, name);
}

static bool check_not_in_line(const lineage *line, const char *name, error *err)
{
    for (; line; line = line->child)
        if (strcmp(recipe_text(line->recipe, "name"), name) == 0)
            return error_set(err, ERR_INVALID, "template '%s' would extend itself", name);
    return true;
}

/* `extends` is a recipe's folder, a template that has been built, or a shipped one that has not. */
static template *get_parent(const shelf *s, const lineage *line, const build_options *options,
                            error *err)
{
    const char *name = recipe_text(line->recipe, "extends");
    AUTO_FREE char *dir = NULL;
    if (template_is_name(name)) {
        AUTO_TEMPLATE template *built = template_open(name, err);
        if (built)
            return check_not_in_line(line, template_name(built), err) ? TAKE(built) : NULL;
        dir = build_find_shipped(name);
    } else {
        dir = recipe_find(line->recipe, name, err);
    }
    AUTO_RECIPE recipe *source = dir ? recipe_load(dir, err) : NULL;
    if (!source || !check_not_in_line(line, recipe_text(source, "name"), err))
        return NULL;
    return build_recipe(s, &(lineage){source, line}, &(build_options){.python = options->python},
                        err);
}

static bool check_aliases(const recipe *source, error *err)
{
    const json_t *aliases = recipe_get(source, "aliases");
    for (size_t i = 0; i < json_array_size(aliases); i++) {
        const char *alias = json_string_value(json_array_get(aliases, i));
        if (!shelf_check_free(alias, recipe_text(source, "name"), err))
            return recipe_blame(source, "aliases", alias, err);
    }
    return true;
}

static template *build_plan(const shelf *s, plan *p, bool fresh, error *err)
{
    AUTO(layers_release) layers built = {0};
    if (!layers_build(&built, s, p, fresh, err))
        return NULL;
    AUTO_JSON json_t *manifest = manifest_make(p, &built, err);
    bool changed;
    if (!manifest || !shelf_publish(s, manifest, built.root, &changed, err))
        return NULL;
    const char *name = recipe_text(p->recipe, "name");
    report_line("%s: %s", name, changed ? "built" : "up to date");
    return template_open(name, err);
}

static template *build_recipe(const shelf *s, const lineage *line, const build_options *options,
                              error *err)
{
    const recipe *source = line->recipe;
    if (!check_aliases(source, err))
        return NULL;
    AUTO_TEMPLATE template *parent = NULL;
    if (recipe_get(source, "extends") && !(parent = get_parent(s, line, options, err))) {
        recipe_blame(source, "extends", NULL, err);
        return NULL;
    }
    const char *dockerfile = recipe_unused_dockerfile(source);
    if (dockerfile)
        report_line("The %s is not used, as the recipe lacks `image: %s`", dockerfile, dockerfile);
    AUTO(plan_release) plan p = {0};
    if (!plan_make(&p, source, parent, options->python, err))
        return NULL;
    if (recipe_get(source, "image") && !(p.image = image_open(source, s, options->fresh, err))) {
        recipe_blame(source, "image", NULL, err);
        return NULL;
    }
    return build_plan(s, &p, options->fresh, err);
}

static recipe *load_source(const char *source, error *err)
{
    AUTO_FREE char *own_file = xasprintf("%s/template.yaml", source);
    bool is_own = access(own_file, F_OK) == 0 || recipe_find_dockerfile(source);
    AUTO_FREE char *shipped = is_own ? NULL : build_find_shipped(source);
    if (shipped || access(source, F_OK) == 0)
        return recipe_load(shipped ? shipped : source, err);
    error_format(err, ERR_NOT_FOUND,
                 "%s is neither a folder nor a shipped template; `cellbridge template list` names "
                 "those",
                 source);
    return NULL;
}

template *build_template(const char *source, const build_options *options, error *err)
{
    AUTO_RECIPE recipe *loaded = load_source(source, err);
    AUTO(shelf_close) shelf s = {.fd = -1};
    mode_t old_mask = umask(022);
    template *built = NULL;
    if (loaded && shelf_open(&s, err))
        built = build_recipe(&s, &(lineage){loaded, NULL}, options, err);
    if (built)
        shelf_prune(&s);
    umask(old_mask);
    return built;
}

bool build_delete_template(const char *name, error *err)
{
    AUTO_TEMPLATE template *t = template_open(name, err);
    AUTO(shelf_close) shelf s = {.fd = -1};
    if (!t || !shelf_open(&s, err) || !shelf_withdraw(&s, template_name(t), err))
        return false;
    shelf_prune(&s);
    bool is_in_use = faccessat(s.fd, template_name(t), F_OK, 0) == 0;
    report_line("%s: deleted%s", template_name(t),
                is_in_use ? "; the sandboxes and snapshots that use it keep its files" : "");
    return true;
}
