#include "templates/image_manifest.h"

#include "templates/image_layout.h"

#include <stdbool.h>
#include <string.h>

static bool holds(const json_t *argv, size_t index, const char *start)
{
    const char *argument = json_string_value(json_array_get(argv, index));
    return argument && strncmp(argument, start, strlen(start)) == 0;
}

void image_manifest_adapt_command(json_t *argv)
{
    if (holds(argv, 0, PATHS_RUNTIME_MOUNT "/bin/driver"))
        json_array_set_new(argv, 0, json_string(IMAGE_LAUNCHERS "/driver"));
    else if (holds(argv, 3, "cellbridge_kernel"))
        json_array_set_new(argv, 0, json_string(IMAGE_LAUNCHERS "/python"));
}

void image_manifest_adapt(json_t *manifest)
{
    json_object_set_new(manifest, "borrows_host", json_false());
    image_manifest_adapt_command(json_object_get(manifest, "zygote"));
    const json_t *kernels = json_object_get(manifest, "kernels");
    for (size_t i = 0; i < json_array_size(kernels); i++)
        image_manifest_adapt_command(json_object_get(json_array_get(kernels, i), "argv"));
}
