/* One sandbox's cgroups, v1 or v2. A job that the layout has no parent for is simply not done. */
#pragma once

#include "ipc/frame.h"
#include "sandbox/isolation/cgroup_layout.h"
#include "sandbox/template/sandbox_limits.h"

typedef struct cgroup cgroup;

/* Names the cgroups of a sandbox, whether or not they exist. */
cgroup *cgroup_new(const cgroup_layout *layout, const char *sandbox_id);
void cgroup_free(cgroup *c);

bool cgroup_does(const cgroup *c, cgroup_job job);

/* Makes them and sets the limits. Adds to *members the files to which a process writes "0". */
MUST_CHECK bool cgroup_create(cgroup *c, const sandbox_limits *limits, fd_list *members,
                              error *err);

/* Thaws them, waits for their processes, which must have been killed, and removes them. */
void cgroup_remove(cgroup *c);

/* Returns once the processes have stopped. */
bool cgroup_freeze(cgroup *c, bool frozen, error *err);

uint64_t cgroup_cpu_ns(cgroup *c);
uint64_t cgroup_memory_bytes(const cgroup *c);
uint64_t cgroup_cache_bytes(const cgroup *c);
uint64_t cgroup_oom_kills(cgroup *c);
