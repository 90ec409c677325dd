/* The results that would go with a kernel's sandbox: what was written there outside its mounts and
 * the --download paths. */
#pragma once

#include "cli/copy.h"

/* Fetches them to a new folder, and says so. Those in /tmp are only named. The copier must have
 * the baseline of the uploads. */
MUST_CHECK bool unsaved_files_rescue(const copier *c, const cli_args *args, error *err);
