/* Runs a kernel's cells in a child interpreter, and publishes what comes back. */
#pragma once

#include "core/kernel.h"

/* Serves until a client asks for shutdown. If the interpreter ends first, this process ends with
 * the same signal or exit code. `info` is as in struct interpreter. */
MUST_CHECK bool driver_serve(const kernel_options *options, const char *info, char *const *argv,
                             bool is_interactive, error *err);
