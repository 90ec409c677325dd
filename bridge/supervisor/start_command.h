/* The command that a template starts whenever a sandbox's processes start. */
#pragma once

#include "supervisor/guest/guest.h"

/* If the template has a ready command, this blocks until that succeeds, the start command fails,
 * or 50 s have passed. The sandbox starts in each case, or its files would be out of reach. */
void start_command_run(const guest *g);
