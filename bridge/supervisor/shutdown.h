/* The end of a supervisor. */
#pragma once

#include "supervisor/call.h"

/* Kills the sandbox's processes, answers `c` with `result` unless c is NULL, and exits.
 * With a `cause`, open executions first get an ending that gives it. */
_Noreturn void shutdown_now(roster *r, const char *cause, call *c, json_t *result);
