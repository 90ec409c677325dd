/* Runs the template's commands, each in a session of its own. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

/* Waits for it, and returns the process group of what it left running. If it fails the result is
 * -1, and the error has that code and what it printed on stderr. */
pid_t command_run(const char *const *argv, error_code code, error *err);

/* Runs the desktop's command with one of the words in protocol/desktop.h. */
MUST_CHECK bool command_run_desktop(const char *verb, error *err);

/* The same, with the socket as its input and output. Nobody learns how it ended. */
void command_serve(const char *verb, int socket);
