/* The end of a supervisor. */
#pragma once

#include "supervisor/call.h"

/* Answers `c` with `result` unless c is NULL, and exits, upon which the shim ends the sandbox.
 * With a `cause`, open executions first get an ending that gives it. */
_Noreturn void shutdown_now(context_list *contexts, const char *cause, call *c, json_t *result);
