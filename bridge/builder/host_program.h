/* Runs one of the host's own programs, unconfined. Never for code that a recipe brings. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Runs it in `dir`, unless that is NULL, and appends its standard output to `out`. What else it
 * prints, and all if `out` is NULL, is shown as progress. Fails unless it exits with 0. */
MUST_CHECK bool host_program_output(const char *const *argv, const char *dir, buffer *out,
                                    error *err);

/* The same for a download, which also shows how far it is by how much the folders have grown.
 * NULL ends their list. */
MUST_CHECK bool host_program_download(const char *const *argv, const char *dir,
                                      const char *const *folders, error *err);
