/* The hibernation that no caller asks for. lifecycle.h has the one that they do. */
#pragma once

#include "server/sandboxes/call.h"

/* As lifecycle_hibernate, but the sandbox's next cell is refused once, with the news that the host
 * ran short of `resource`, a string that lasts. */
void hibernation_for_shortage(sandbox *s, const char *resource, sandbox_done done, void *data);

/* Saves it and ends its processes, but leaves its state alone, so that another node can go on with
 * it. After a failure it may be frozen, and is to be stopped. */
void hibernation_for_move(sandbox *s, sandbox_done done, void *data);
