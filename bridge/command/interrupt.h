/* Ctrl-C and its kin, put off until a command has cleaned up. */
#pragma once

#include <stdbool.h>

/* From now on SIGINT, SIGTERM and SIGHUP are only noted, and a closed pipe is a failed write.
 * The same signal a second time ends the process at once. */
void interrupt_defer(void);

/* Whether one has come. It fits client_request.is_cancelled. */
bool interrupt_is_pending(void *unused);

/* Ends the process by the noted signal, if there is one. */
void interrupt_deliver(void);
