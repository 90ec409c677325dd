/* What a supervisor can have done to its own sandbox, by the process that has the privilege for it.
 * This is all that it knows of the kind of isolation. */
#pragma once

#include "protocol/shim.h"
#include "zygote/branch_key.h"

typedef struct {
    int socket; /* readable, between requests, only once the sandbox has ended */
    int oom_events;
    int first_kernel; /* a fork that the shim asked for ahead of time, or -1 */
    bool polices_memory;
    bool polices_disk;
    bool writes_volumes;
    const char
        *lost_memory; /* why the sandbox's earlier processes are gone, as a sentence, or NULL */
    bool ran_out_of_memory; /* they were all killed at its memory limit */
} shim_link;

/* Blocks for as long as the shim takes, which is microseconds. False if it is gone. */
bool shim_link_tell(const shim_link *shim, shim_request request);
uint64_t shim_link_number(const shim_link *shim, shim_request request);
/* The descriptor that comes with the answer, or -1. */
int shim_link_descriptor(const shim_link *shim, shim_request request);

/* A connection on which to make a `spawn` call (ipc/spawn.h), or -1 if there is no zygote. If it
 * closes before the pid arrives, ask init instead. */
int shim_link_fork_kernel(shim_link *shim);
/* The same from a branch of the zygote. It closes if there is none for that key. */
int shim_link_fork_branch(const shim_link *shim, const branch_key *key);

uint64_t shim_link_oom_kills(const shim_link *shim);
