/* A folder that a sandbox uses in place, while others use it too. */
#pragma once

#include "base/error.h"

#include <stdint.h>

/* A detached nosuid, nodev mount of dir and what is mounted beneath it. The host id `user` stands
 * there for the folder's owner and group, and no other id of the sandbox can make a file. It is 0
 * where the bridge has only its own id. gVisor makes each file as `maker` and then gives it away,
 * so that id stands for itself, unless it is 0. */
int shared_folder_open(int dir, uint32_t user, uint32_t maker, bool read_only, error *err);
