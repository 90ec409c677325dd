/* A sandbox's way out: a tap device whose only other end goes to cellbridge-network.
 *
 * Most sandboxes never use it, so the program starts only when the first packet appears. That
 * packet waits in the tap, and nothing leaves while no program runs. */
#pragma once

#include "base/json.h"

typedef struct uplink uplink;

/* NULL if this host can give sandboxes a network; else a sentence on what it lacks. */
const char *uplink_obstacle(void);

/* Moves the calling thread into netns, leaving a thread of its own in the host's. Where there is an
 * obstacle, or the policy's "offline" is true, the sandbox keeps only its loopback. */
uplink *uplink_new(int netns, const json_t *policy, error *err);
void uplink_free(uplink *u);

/* Makes the device. Until then the sandbox has only its loopback. */
MUST_CHECK bool uplink_connect(uplink *u, error *err);

/* In force on return, for open connections too. */
MUST_CHECK bool uplink_set_policy(uplink *u, const json_t *policy, error *err);
