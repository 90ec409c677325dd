/* A folder that a sandbox uses in place, while others use it too. */
#pragma once

#include "base/error.h"

#include <stdint.h>

/* A detached nosuid, nodev mount of dir and what is mounted beneath it. The host id `user` stands
 * there for the folder's owner and group, and no other id of the sandbox can make a file. It is 0
 * where the bridge has only its own id. */
int shared_folder_open(int dir, uint32_t user, bool read_only, error *err);
