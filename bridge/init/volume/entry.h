/* A file in a volume, as E2B's SDKs are told of it. */
#pragma once

#include "base/json.h"

/* A link is described, not followed. */
json_t *entry_describe(const char *path, error *err);
