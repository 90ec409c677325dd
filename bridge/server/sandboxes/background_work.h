/* A model cannot put off its sandbox's deadline between calls, and does not know of it. So a
 * sandbox that a model uses is parked only once it has nothing at work in the background. */
#pragma once

#include "server/sandboxes/call.h"

/* Marks the sandboxes that were made for a model; its value is the connection's scope. */
#define BACKGROUND_WORK_LABEL "mcp"

/* Says that a model has just used it. */
void background_work_note_use(sandbox *s);

/* As lifecycle_park. A model's sandbox instead gets a later deadline, and is parked a few seconds
 * from now if it proves to be idle. */
void background_work_park_unless_busy(sandbox *s, sandbox_done done, void *data);
