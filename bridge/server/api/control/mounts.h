/* A sandbox's host folders and volumes, as callers give and see them. */
#pragma once

#include "base/json.h"

/* Sets *mounts to a new list for the settings, unless `given` is absent or null. Whether a folder
 * is allowed is for the isolation to say. */
MUST_CHECK bool mounts_read(const json_t *given, json_t **mounts, error *err);

json_t *mounts_view(const json_t *mounts);

/* The same for `volumeMounts`, which are added to any list that *mounts has. */
MUST_CHECK bool mounts_read_volumes(const json_t *given, json_t **mounts, error *err);

json_t *mounts_view_volumes(const json_t *mounts);
