/* Keeps a folder as it is now, for this mount namespace, whatever the host does to its files. */
#pragma once

#include "monitor/request.h"

/* Covers a small, trusted folder that everyone may read with a read-only copy of it in memory. */
MUST_CHECK bool tmpfs_copy(const monitor_config *config, const char *path, error *err);
