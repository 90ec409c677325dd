/* Small files in the root in which this program runs. */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"

#include <jansson.h>

/* For the caller to free; "" if it cannot be read. */
char *files_read(const char *path);

/* These write a new file, never through a link to another, and make missing folders. */
MUST_CHECK bool files_replace(const char *path, const char *text, error *err);
MUST_CHECK bool files_write_script(const char *path, const char *code, error *err);

/* Writes IMAGE_VARIABLES beneath `root`. */
MUST_CHECK bool files_write_variables(const char *root, const json_t *env, error *err);

/* An image's working folder as an absolute path, in SANDBOX_VARIABLE_WORKDIR. "/" counts
 * as none. */
void files_note_workdir(json_t *env, const char *workdir);
