#include "builder/manifest.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "builder/kernels.h"
#include "builder/layout.h"
#include "templates/image_manifest.h"

#include <glob.h>

static json_t *inherited(const plan *p, const char *key)
{
    return p->parent ? json_object_get(template_manifest(p->parent), key) : NULL;
}

static json_t *make_limits(const plan *p)
{
    json_t *limits = json_object();
    json_object_update(limits, inherited(p, "limits"));
    json_object_update(limits, recipe_get(p->recipe, "limits"));
    return limits;
}

static json_t *make_zygote_argv(const plan *p)
{
    json_t *argv = json_pack("[ssss]", LAYOUT_VENV_PYTHON, "-P", "-m", "cellbridge_kernel.zygote");
    json_array_extend(argv, p->preload);
    return argv;
}

/* A recipe need not pin its packages, so the versions that pip chose count too. */
static json_t *make_inputs(const layers *built)
{
    fingerprint inputs = built->inputs;
    AUTO_FREE char *pattern =
        xasprintf("%s" LAYOUT_VENV "/lib/python*/site-packages/*.dist-info", built->root);
    glob_t packages = {0};
    glob(pattern, 0, NULL, &packages);
    for (size_t i = 0; i < packages.gl_pathc; i++)
        fingerprint_add_text(&inputs, basename(packages.gl_pathv[i]));
    globfree(&packages);
    char text[FINGERPRINT_TEXT_SIZE];
    fingerprint_finish(&inputs, text);
    return json_string(text);
}

json_t *manifest_make(const plan *p, const layers *built, error *err)
{
    AUTO_FD int root_fd = file_open_dir(AT_FDCWD, built->root, err);
    json_t *kernels = root_fd >= 0 ? kernels_resolve(p, root_fd, err) : NULL;
    if (!kernels)
        return NULL;
    json_t *manifest = json_object();
    json_t *aliases = recipe_get(p->recipe, "aliases");
    json_t *start = recipe_get(p->recipe, "start");
    json_object_set_new(manifest, "format", json_integer(TEMPLATE_FORMAT));
    json_object_set(manifest, "name", recipe_get(p->recipe, "name"));
    json_object_set(manifest, "description", recipe_get(p->recipe, "description"));
    json_object_set_new(manifest, "aliases", aliases ? json_incref(aliases) : json_array());
    json_object_set_new(manifest, "borrows_host", json_boolean(p->borrows_host));
    json_object_set(manifest, "env", p->env);
    json_object_set(manifest, "preload", p->preload);
    json_object_set_new(manifest, "zygote", make_zygote_argv(p));
    json_object_set_new(manifest, "limits", make_limits(p));
    json_object_set(manifest, "start", start ? start : inherited(p, "start"));
    json_object_set(manifest, "isolation",
                    recipe_get(p->recipe, "isolation") ?: inherited(p, "isolation"));
    json_object_set_new(manifest, "kernels", kernels);
    json_object_set(manifest, "layers", built->used);
    json_object_set(manifest, "image", p->image ? p->image->origin : inherited(p, "image"));
    if (p->on_image)
        image_manifest_adapt(manifest);

    fingerprint content;
    char version[FINGERPRINT_TEXT_SIZE];
    fingerprint_start(&content, built->id);
    fingerprint_add_json(&content, manifest);
    fingerprint_finish(&content, version);
    json_object_set_new(manifest, "version", json_string(version));
    json_object_set_new(manifest, "inputs", make_inputs(built));
    return manifest;
}
