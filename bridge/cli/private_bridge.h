/* A bridge that lasts only as long as the process that started it. */
#pragma once

#include "base/json.h"

typedef struct private_bridge private_bridge;

/* Loading a zygote takes longer than one cold start, and pays only from the second kernel on. */
typedef enum { FOR_MANY_KERNELS, FOR_ONE_KERNEL } private_bridge_use;

/* Returns once the bridge is listening. It forks, so call it before starting any thread.
 * `mounts` is as in protocol/mount_list.h. */
private_bridge *private_bridge_start(private_bridge_use use, const json_t *mounts, error *err);

const char *private_bridge_state_dir(const private_bridge *bridge);

/* Returns once the bridge, its sandboxes and its folder are gone. */
void private_bridge_free(private_bridge *bridge);
