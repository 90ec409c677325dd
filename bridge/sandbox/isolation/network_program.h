/* Starting cellbridge-network, and talking to it. These calls block. */
#pragma once

#include "base/json.h"

/* Makes the sandbox's device in the calling thread's network namespace. The descriptor returned is
 * its only other end, and becomes readable when the sandbox first sends something. */
int network_program_make_tap(error *err);

/* Runs the program at path, in the calling thread's network namespace, as a child that has the
 * borrowed tap. *control gets our end of its control stream. Returns its pid, or -1. */
pid_t network_program_start(const char *path, int tap, int *control, error *err);

/* Returns once the policy is in force, for open connections too. After a failure, kill the program:
 * it may still be following the policy before. */
MUST_CHECK bool network_program_send_policy(int control, const json_t *policy, error *err);
