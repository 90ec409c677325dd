/* A branch is a copy of a zygote that has loaded more, and forks kernels of its own. Its key says
 * what it has loaded: here that is only text, and a branch serves every key that begins with its
 * own. One is made for a beginning that two calls have had in common.
 *
 * A zygote that has forked into a sandbox cannot return to its own pid namespace. So a router,
 * which it forks first, makes the branches and passes calls to them. */
#pragma once

#include "zygote/call.h"
#include "zygote/zygote.h"

/* In the zygote, returns the socket for zygote_options.router, or -1, and leaves the key empty.
 * In a new branch, returns -1 with its key: it must load that and call zygote_serve, or exit. */
int branches_start(const zygote_hooks *hooks, branch_key *key);
