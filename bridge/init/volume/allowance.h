/* The size limit of a volume whose file system does not enforce it, and the reserve of the host's
 * disk. Any thread may call these. */
#pragma once

#include "base/error.h"

#include <stdint.h>

typedef struct allowance allowance;

/* A limit of 0 allows all. It lasts until the process exits. */
allowance *allowance_new(uint32_t limit_mb);

/* Sets aside room for one more file. ERR_NO_SPACE if there is none. */
MUST_CHECK bool allowance_add_file(allowance *a, error *err);

/* Sets aside room for bytes of an upload, which a walk of the volume cannot see yet. */
MUST_CHECK bool allowance_take(allowance *a, uint64_t bytes, error *err);

/* The upload that took those bytes is over. */
void allowance_settle(allowance *a, uint64_t bytes);
