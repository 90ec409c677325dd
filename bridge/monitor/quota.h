/* A hard bound on a sandbox's folder, where the bridge is root and the file system enforces project
 * quotas (ext4 or XFS mounted with prjquota). Elsewhere these do nothing. */
#pragma once

#include <stdint.h>

/* Makes a folder a project of its own, with no limit, for all that is made in it from now on. */
void quota_mark(int dir);

void quota_limit(int dir, uint64_t bytes);
