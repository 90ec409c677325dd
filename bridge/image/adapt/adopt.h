/* Makes a prepared image a template: its kernels, its environment, and what `user` may do in it. */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"

#include <jansson.h>

/* The arguments are the image's. `env` becomes the template's whole environment, which is also left
 * in IMAGE_VARIABLES. It may be done again, with that environment. */
MUST_CHECK bool adopt_root(json_t *env, const char *workdir, const char *user, error *err);
