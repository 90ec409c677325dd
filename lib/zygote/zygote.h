/* Forks a warmed-up process into sandboxes. The zygote itself reads only a pid namespace and
 * a branch's key; the request, with its keys and variables, is read by the child. call.h is the
 * caller's side. */
#pragma once

#include "ipc/frame.h"

enum { ZYGOTE_CONTROL_FD = 3 };

/* For a language runtime's own fork handling. */
typedef struct {
    void (*before_fork)(void);
    void (*after_fork_in_parent)(void);
    void (*after_fork_in_child)(void);
} zygote_hooks;

/* fork, between the hooks. */
pid_t zygote_fork(const zygote_hooks *hooks);

typedef struct {
    int router; /* takes the calls that have a key; -1 refuses them */
    /* A branch tells the router that it is ready, and ends once it has been unused for idle_ms. */
    bool is_branch;
    int idle_ms;
} zygote_options;

/* Serves ZYGOTE_CONTROL_FD. Returns the request of a `spawn` call (ipc/spawn.h) only in a child,
 * which by then is the sandbox's user, with no capabilities, the call's descriptors and no others,
 * and spawn_prepare done. Applying "argv" and "env" is left to the caller.
 * In the zygote it returns NULL, with err set, once the control socket closes or fails, or a
 * branch has been unused. */
json_t *zygote_serve(const zygote_hooks *hooks, const zygote_options *options, error *err);
