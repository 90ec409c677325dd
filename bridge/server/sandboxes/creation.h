/* The two halves of making a sandbox, between which a fork fills its folder. */
#pragma once

#include "server/sandboxes/private.h"

/* A new sandbox with a place and a uid slot, but no folder, and not yet in the registry. It takes
 * over version, also on failure, and shares the objects in settings. */
sandbox *creation_reserve(scope *owner, pooled_template *version, const char *origin,
                          const sandbox_settings *settings, error *err);

/* Lists, starts and stores a sandbox whose folder holds a copy; on failure, kills it. */
void creation_start_copy(sandbox *s, int64_t timeout_s, sandbox_created done, void *data);
