/* A shim is the privileged parent of one sandbox. It makes the sandbox, has its supervisor started,
 * and ends all of it when the server asks, or when init or the supervisor ends. */
#pragma once

#include "monitor/keeper_setup.h"

/* In a child of the keeper, with the two descriptors of its request. */
__attribute__((noreturn)) void shim_run(const keeper_setup *setup, int request_file,
                                        int connection);
