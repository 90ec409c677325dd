/* The namespaces and cgroups of one sandbox, with its init and kernels in them. It lasts as long as
 * its shim. */
#pragma once

#include "monitor/platform.h"
#include "protocol/shim.h"
#include "sandbox/isolation/cgroup.h"
#include "zygote/call.h"

typedef struct {
    const platform *platform;
    int dir;
    pid_t init_pid;
    int init_pidfd;
    int proc_dir; /* the sandbox's own */
    uint64_t memory_limit_bytes;
    cgroup *cgroup;
    int oom_events; /* see LAUNCH_FD_OOM_EVENTS */
    uint64_t policed_kills;
    int pid_namespace;
    zygote_ticket ticket;
    int early_fork; /* a call to a fork of the zygote that waits for the ticket, or -1 */
} enclosure;

/* Starts init on the sandbox's folder `dir`. After a failure too, call enclosure_end. */
MUST_CHECK bool enclosure_start(enclosure *e, const platform *p, const start_request *request,
                                int dir, error *err);

/* Kills every process, and waits until they are gone. The cgroups stay, for the helpers in them. */
void enclosure_end(enclosure *e);

/* A connection on which to make a `spawn` call (ipc/spawn.h), or -1 if there is no zygote. */
int enclosure_fork_kernel(enclosure *e);

/* Returns once the processes have stopped. */
MUST_CHECK bool enclosure_freeze(enclosure *e, bool frozen, error *err);

/* Kills every process but init, without its help. If there is no other, kills init. */
void enclosure_kill_processes(enclosure *e);

uint64_t enclosure_cpu_ns(const enclosure *e);

/* Walks the writable layer, which can take long. */
disk_measurement enclosure_measure_disk(const enclosure *e);

/* For where no cgroup bounds memory: kills the largest process if all of them together, with
 * helper_bytes, are past the limit. */
void enclosure_police_memory(enclosure *e, uint64_t helper_bytes);
