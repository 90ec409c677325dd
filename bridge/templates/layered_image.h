/* A sandbox whose layers hold an image (SANDBOX_VARIABLE_IMAGE) takes only the list of kernels from
 * its template. `env` is the sandbox's own variables. */
#pragma once

#include "templates/template.h"

bool layered_image_is_in(const json_t *env);

/* The whole environment of any sandbox, as a new object. */
json_t *layered_image_environment(const template *t, json_t *env);

/* A new template, as the supervisor of such a sandbox is to see it. */
template *layered_image_template(const template *t, error *err);
