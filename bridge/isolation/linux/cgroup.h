/* The cgroups of a sandbox, a zygote or a build step, v1 or v2. A job that the layout has no parent
 * for is simply not done. */
#pragma once

#include "ipc/frame.h"
#include "isolation/linux/cgroup_layout.h"
#include "templates/sandbox_limits.h"

typedef struct cgroup cgroup;

/* Names them, whether or not they exist. */
cgroup *cgroup_new(const cgroup_layout *layout, const char *name);
/* The same, named `kind` and a random suffix. */
cgroup *cgroup_new_unique(const cgroup_layout *layout, const char *kind);
void cgroup_free(cgroup *c);

bool cgroup_does(const cgroup *c, cgroup_job job);

/* Makes them and sets the limits. Adds to *members the files to which a process writes "0". */
MUST_CHECK bool cgroup_create(cgroup *c, const sandbox_limits *limits, fd_list *members,
                              error *err);

/* The member list for a process that is to share the memory limit and nothing else. */
int cgroup_open_for_helper(const cgroup *c, error *err);

bool cgroup_limit_memory(const cgroup *c, uint64_t bytes, error *err);

/* Thaws them, waits for their processes, which must have been killed, and removes them. */
void cgroup_remove(cgroup *c);

/* Returns once the processes have stopped. */
bool cgroup_freeze(cgroup *c, bool frozen, error *err);

uint64_t cgroup_cpu_ns(cgroup *c);
uint64_t cgroup_memory_bytes(const cgroup *c);
/* What Linux can take back, and so not files in memory. */
uint64_t cgroup_cache_bytes(const cgroup *c);

/* A file with the line "oom_kill COUNT". */
int cgroup_open_oom_events(const cgroup *c);
