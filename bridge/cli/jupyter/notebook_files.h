/* A notebook's data files, on their way into and out of its kernel's sandbox. Each keeps its path,
 * so the notebook names them as it would for a local kernel. The copier must have a baseline. */
#pragma once

#include "cli/copy.h"

/* Copies what --upload and $CELLBRIDGE_UPLOAD match, less files that have not changed since
 * `since_ns` after the epoch. Hidden entries within a folder stay out. A file that was also edited
 * in the sandbox is first moved aside there. */
MUST_CHECK bool notebook_files_upload(const copier *c, const cli_args *args, int64_t since_ns,
                                      error *err);

/* Whether the sandbox's file went in from here, and has not changed there since. */
bool notebook_files_is_as_uploaded(const copier *c, const char *path);

/* Fetches those of the --download paths that exist. One that fails costs no other. */
MUST_CHECK bool notebook_files_download(const copier *c, const cli_args *args, error *err);
