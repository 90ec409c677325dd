/* What a sandbox shows beside its own files: an array of {path, readOnly, and a source}, or NULL.
 * The source is `hostPath`, a folder of the host, or `volume`, a volume's name. To that the server
 * adds the volume's `folder` and `size_mb` at each start. */
#pragma once

#include "base/json.h"
#include "protocol/supervisor.h"

enum { MOUNT_LIST_MAX = 32 };

/* Checks all that can be told from the text. Every path is then absolute, and has no ".", ".." or
 * empty part. */
MUST_CHECK bool mount_list_check(const json_t *mounts, error *err);

/* Whether a path in the sandbox lies in one of the mounts. */
bool mount_list_covers(const json_t *mounts, const char *path);

static inline bool mount_is_read_only(const json_t *mount)
{
    return json_is_true(json_object_get(mount, "readOnly"));
}
