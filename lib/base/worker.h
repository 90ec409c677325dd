/* Blocking work, off the loop. */
#pragma once

#include "base/error.h"

#include <uv.h>

/* work runs on another thread, and may read only what the loop leaves alone meanwhile. Then done,
 * if there is one, runs on the loop, with NULL if work returned true. */
void worker_run(uv_loop_t *loop, bool (*work)(void *data, error *err),
                void (*done)(void *data, const error *err), void *data);
