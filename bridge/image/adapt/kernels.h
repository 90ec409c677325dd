/* Sets the kernels up in a prepared image, on its own Python if that will do. */
#pragma once

#include "base/error.h"
#include "templates/image_layout.h"

#include <jansson.h>

/* Where cells run if it will not. */
#define KERNELS_OUR_VENV IMAGE_TOP "/venv"

/* `env` is what the image's programs get. Returns the Python, as interpreters.h describes it. */
json_t *kernels_install(const json_t *env, error *err);
