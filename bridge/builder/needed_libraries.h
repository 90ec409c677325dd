/* The shared libraries that programs load. */
#pragma once

#include "base/error.h"

#include <jansson.h>

/* The name under which the result has the loader itself. */
#define NEEDED_LOADER "ld.so"

/* A new object, from each library's name to its file. `binaries` is an array of trusted paths. */
json_t *needed_libraries(const json_t *binaries, error *err);
