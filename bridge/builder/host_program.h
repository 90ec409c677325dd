/* Asks one of the host's own programs a question. Never for code that a recipe brings. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Appends its standard output to `out`. Fails unless it exits with 0. */
MUST_CHECK bool host_program_output(const char *const *argv, buffer *out, error *err);
