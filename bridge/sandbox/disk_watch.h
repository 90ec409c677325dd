/* A supervisor seldom checks an idle sandbox's disk, or its memory where no cgroup does, so that it
 * costs next to nothing. This tells it when to look sooner. */
#pragma once

#include "sandbox/private.h"

/* For when something is about to be done in the sandbox without its supervisor's knowledge. */
void disk_watch_alert(sandbox *s);

/* From now on, alerts every running sandbox whenever what is free of those has shrunk by much. */
void disk_watch_start(registry *r);
