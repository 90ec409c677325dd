/* A hard bound on a sandbox's folder, where the bridge is root and the file system enforces project
 * quotas (ext4 or XFS mounted with prjquota). Elsewhere these do nothing. */
#pragma once

#include <stdint.h>

/* Makes a new, empty folder a project of its own, with no limit yet. */
void quota_mark(const char *dir);

void quota_limit(const char *dir, uint64_t bytes);
