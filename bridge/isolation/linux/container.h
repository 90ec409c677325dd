/* Starts a confined program: the one way in for a sandbox's init, a zygote and a build step. */
#pragma once

#include "base/privilege.h"
#include "isolation/linux/mount_plan.h"
#include "isolation/linux/userns.h"
#include "zygote/process_limits.h"

#include <linux/capability.h>

/* What root needs to manage the files and processes of its own sandbox, and nothing on mounts or
 * the network. */
#define CONTAINER_ROOT_CAPABILITIES                                                                \
    (PRIVILEGE(CAP_CHOWN) | PRIVILEGE(CAP_DAC_OVERRIDE) | PRIVILEGE(CAP_FOWNER) |                  \
     PRIVILEGE(CAP_FSETID) | PRIVILEGE(CAP_KILL) | PRIVILEGE(CAP_SETGID) | PRIVILEGE(CAP_SETUID) | \
     PRIVILEGE(CAP_SETPCAP) | PRIVILEGE(CAP_SYS_CHROOT))

typedef struct {
    int outer_userns; /* entered first, and owns the new namespaces; -1 if the caller is in it */
    id_range ids;     /* of an inner user namespace for the program; a count of 0 for none */
    bool shares_network;
    mount_plan mounts;
    process_limits process_limits;
    span filter; /* empty for none */
    uint32_t user;
    uint64_t capabilities;
    char *const *argv;
    char *const *env;
    const char *cwd;
    fd_list fds; /* borrowed; they become 0, 1, 2... */
} container_spec;

/* Runs argv in those cgroups to its end; ERR_INVALID unless it exits with 0. It is killed if the
 * caller ends or gets a blocked SIGTERM or SIGINT, and past policed_bytes of memory unless that is
 * 0. The caller must have one thread. */
MUST_CHECK bool container_run_to_end(const container_spec *spec, const fd_list *cgroups,
                                     uint64_t policed_bytes, error *err);

/* In two steps, for a caller that has a use for the pid namespace before it has a root. */
typedef struct {
    int line; /* to the intermediate and the child; -1 once the program runs */
    pid_t intermediate;
    pid_t child;
} container;

#define AUTO_CONTAINER AUTO(container_abandon)

/* Starts the child, which then waits in its pid namespace. spec->mounts.root is not read. */
MUST_CHECK bool container_open(container *c, const container_spec *spec, error *err);

/* Lends the child its root and the member lists of its cgroups, and waits until it runs argv. */
MUST_CHECK bool container_run(container *c, int root, const fd_list *cgroups, error *err);

/* Leaves no process, unless the program runs: that is the caller's to end. */
void container_abandon(container *c);
