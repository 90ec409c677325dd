/* A supervisor seldom checks an idle sandbox's disk, or its memory where no cgroup does, so that it
 * costs next to nothing. This tells it when to look sooner. */
#pragma once

#include "server/sandboxes/registry.h"

/* For when something is about to be done in the sandbox without its supervisor's knowledge. */
void disk_watch_alert(sandbox *s);

/* To be asked before a call is sent. Refuses one that could take space in a barred sandbox (see
 * disk_bar.h). */
MUST_CHECK bool disk_watch_admit(sandbox *s, const json_t *call, error *err);

/* From now on, alerts every running sandbox whenever what is free of those has shrunk by much. */
void disk_watch_start(registry *r);
