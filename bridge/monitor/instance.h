/* The namespaces and cgroups of one sandbox, with its init and kernels in them. It lasts as long as
 * its shim. */
#pragma once

#include "isolation/linux/cgroup.h"
#include "monitor/disk.h"
#include "monitor/keeper_setup.h"
#include "monitor/mount_sources.h"
#include "protocol/shim.h"
#include "zygote/call.h"

typedef struct {
    const keeper_setup *setup;
    int dir;
    disk disk;
    volume_set volumes;
    pid_t init_pid;
    int init_pidfd;
    int proc_dir; /* the sandbox's own */
    uint64_t memory_limit_bytes;
    cgroup *cgroup;
    int oom_events; /* see LAUNCH_FD_OOM_EVENTS */
    uint64_t policed_kills;
    int pid_namespace;
    zygote_target target;
    int early_fork; /* a call to a fork of the zygote that waits for the target, or -1 */
    int gvisor;     /* the stream to cellbridge-gvisor; -1 under namespaces */
    json_t *gvisor_start;
} instance;

/* For the sandbox's folder `dir`. After this, call instance_end whatever fails. */
void instance_prepare(instance *inst, const keeper_setup *setup, const start_request *request,
                      int dir);

/* Starts init. */
MUST_CHECK bool instance_start(instance *inst, const start_request *request, error *err);

/* Two steps of that, which gvisor.h shares: its root as a detached mount, and taking hold of the
 * container whose first process is init_pid. */
int instance_open_root(instance *inst, const start_request *request, const mount_sources *sources,
                       error *err);
MUST_CHECK bool instance_hold_init(instance *inst, error *err);

/* Kills every process, and waits until they are gone. The cgroups stay, for the helpers in them. */
void instance_end(instance *inst);

/* A connection on which to make a `spawn` call (ipc/spawn.h), or -1 if there is no zygote.
 * `key` names one of its branches, or is NULL. */
int instance_fork_kernel(instance *inst, const branch_key *key);

/* Returns once the processes have stopped. */
MUST_CHECK bool instance_freeze(instance *inst, bool frozen, error *err);

/* Kills every process but init, without its help. If there is no other, kills init. */
void instance_kill_processes(instance *inst);

uint64_t instance_cpu_ns(const instance *inst);

/* Walks the writable layer, which can take long. */
disk_measurement instance_measure_disk(const instance *inst);

/* For where no cgroup bounds memory: kills the largest process if all of them together, with
 * helper_bytes, are past the limit. */
void instance_police_memory(instance *inst, uint64_t helper_bytes);
