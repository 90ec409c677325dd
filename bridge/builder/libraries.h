/* The shared libraries that the host's interpreter and our kernels need inside a template. */
#pragma once

#include "builder/stage.h"

/* Copies those that the root would lack. `binaries` lists the interpreter's files on the host. */
MUST_CHECK bool libraries_install(const draft *d, const json_t *binaries, error *err);

/* Brings the loader's cache up to date. */
MUST_CHECK bool libraries_index(const draft *d, error *err);
