#include "templates/layered_image.h"

#include "base/json.h"
#include "protocol/sandbox_variables.h"
#include "templates/image_manifest.h"

bool layered_image_is_in(const json_t *env)
{
    return json_object_get(env, SANDBOX_VARIABLE_IMAGE) != NULL;
}

json_t *layered_image_environment(const template *t, json_t *env)
{
    json_t *whole = layered_image_is_in(env) ? json_object() : json_copy((json_t *)template_env(t));
    json_object_update(whole, env);
    return whole;
}

/* The zygote holds the template's Python, and not the image's. */
template *layered_image_template(const template *t, error *err)
{
    AUTO_JSON json_t *manifest = json_deep_copy(template_manifest(t));
    image_manifest_adapt(manifest);
    json_object_set_new(manifest, "env", json_object());
    const json_t *kernels = json_object_get(manifest, "kernels");
    for (size_t i = 0; i < json_array_size(kernels); i++)
        json_object_del(json_array_get(kernels, i), "from_zygote");
    return template_from_manifest(template_dir(t), manifest, err);
}
