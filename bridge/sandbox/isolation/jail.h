/* Starts a confined program: the one way in for a sandbox's init, a zygote and a build step. */
#pragma once

#include "sandbox/isolation/userns.h"
#include "sandbox/isolation/view.h"
#include "zygote/allowance.h"

#include <linux/capability.h>

/* What root needs to manage the files and processes of its own sandbox, and nothing on mounts or
 * the network. */
extern const uint64_t jail_root_capabilities;

typedef struct {
    int outer_userns; /* entered first, and owns the new namespaces; -1 if the caller is in it */
    id_range ids;     /* of an inner user namespace for the program; a count of 0 for none */
    bool shares_network;
    view view;
    allowance allowance;
    span filter;
    uint32_t user;
    uint64_t capabilities;
    char *const *argv;
    char *const *env;
    const char *cwd;
    fd_list fds; /* borrowed; they become 0, 1, 2... */
} jail_spec;

/* Runs argv in those cgroups to its end; ERR_INVALID unless it exits with 0. It is killed if the
 * caller ends or gets a blocked SIGTERM or SIGINT, and past policed_bytes of memory unless that is
 * 0. The caller must have one thread. */
MUST_CHECK bool jail_run_to_end(const jail_spec *spec, const fd_list *cgroups,
                                uint64_t policed_bytes, error *err);

/* In two steps, for a caller that has a use for the pid namespace before it has a root. */
typedef struct {
    int line; /* to the usher and the inmate; -1 once the program runs */
    pid_t usher;
    pid_t inmate;
} jail;

#define AUTO_JAIL AUTO(jail_abandon)

/* Starts the inmate, which then rests in its pid namespace. spec->view.root is not read. */
MUST_CHECK bool jail_open(jail *j, const jail_spec *spec, error *err);

/* Lends the inmate its root and the member lists of its cgroups, and waits until it runs argv. */
MUST_CHECK bool jail_run(jail *j, int root, const fd_list *cgroups, error *err);

/* Leaves no process, unless the program runs: that is the caller's to end. */
void jail_abandon(jail *j);
