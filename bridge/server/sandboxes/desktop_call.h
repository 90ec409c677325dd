/* What the routes and the MCP tools share in calling a desktop: see protocol/desktop.h. */
#pragma once

#include "server/sandboxes/sandbox.h"

#define DESKTOP_PERSON_NOTICE                                                                      \
    "a person has the controls of the desktop, which takes no other input until they hand back"
#define DESKTOP_RESTART_NOTICE                                                                     \
    "the desktop's windows ended with the sandbox's processes, and it was started again with the " \
    "browser's profile"

/* ERR_INVALID if the sandbox has no desktop. */
MUST_CHECK bool desktop_require(const sandbox *s, error *err);

/* A new request for init. */
json_t *desktop_call_new(const char *name);

/* For the result of the call `actions`: NULL if all were done. Otherwise one of the
 * DESKTOP_REFUSAL codes, and *why has it in words. */
const char *desktop_refusal(const json_t *result, error *why);
