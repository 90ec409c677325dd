/* Reads a call, checks it against the table of operations and runs it. */
#pragma once

#include "init/call.h"

typedef enum { INIT_CALLER_SANDBOX, INIT_CALLER_BRIDGE } init_caller;

/* Answers the call on a new thread. Owns socket. */
void init_dispatch(const init_state *state, int socket, init_caller caller);
