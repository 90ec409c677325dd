/* A bridge that lasts only as long as the process that started it. */
#pragma once

#include "base/error.h"

typedef struct private_bridge private_bridge;

/* Returns once the bridge is listening. It forks, so call it before starting any thread. */
private_bridge *private_bridge_start(error *err);

const char *private_bridge_state_dir(const private_bridge *bridge);

/* Returns once the bridge, its sandboxes and its folder are gone. */
void private_bridge_free(private_bridge *bridge);
