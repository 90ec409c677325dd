/* How a template on an image's files differs from the others. */
#pragma once

#include <jansson.h>

/* Has a command that starts one of our kernels do so through its launcher. Others stay. */
void image_manifest_adapt_command(json_t *argv);

/* The same for the zygote and all kernels of a manifest, which then borrows nothing of the host. */
void image_manifest_adapt(json_t *manifest);
