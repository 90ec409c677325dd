/* A supervisor checks its sandbox's disk limit only while it sees the sandbox at work, so that an
 * idle one costs nothing. This tells it when to look again. */
#pragma once

#include "sandbox/private.h"

/* For when something is about to be done in the sandbox without its supervisor's knowledge. */
void disk_watch_alert(sandbox *s);

/* From now on, alerts every running sandbox whenever the disk's free space has shrunk by much. */
void disk_watch_start(registry *r);
