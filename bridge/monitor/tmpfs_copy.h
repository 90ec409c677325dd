/* Keeps a folder as it is now, for this mount namespace, whatever the host does to its files. */
#pragma once

#include "base/error.h"

/* Covers a small, trusted folder with a read-only copy of it in memory. Links are followed. */
MUST_CHECK bool tmpfs_copy(const char *path, error *err);
