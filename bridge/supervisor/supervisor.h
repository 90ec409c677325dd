/* The process that runs one sandbox's contexts: their kernels, queues and logs. */
#pragma once

#include "supervisor/guest/guest.h"

/* Answers the `start` call on the connection, and then serves the sandbox until it ends. The
 * current folder is the sandbox's. Returns only if it cannot start. */
void supervisor_run(const template *t, shim_link shim, int connection, error *err);
