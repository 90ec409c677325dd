/* Where this process may make cgroups: only ever beneath the ones that it was started in. */
#pragma once

#include <limits.h>
#include <stdbool.h>

typedef enum {
    CGROUP_MEMORY,
    CGROUP_CPU,
    CGROUP_CPU_TIME,
    CGROUP_PIDS,
    CGROUP_FREEZER,
    CGROUP_JOB_COUNT
} cgroup_job;

typedef struct {
    char dir[PATH_MAX / 4]; /* empty if no cgroup can do this job */
    bool is_v2;
} cgroup_parent;

typedef struct {
    cgroup_parent parents[CGROUP_JOB_COUNT];
} cgroup_layout;

void cgroup_layout_find(cgroup_layout *layout);

/* Under v2 a cgroup hands controllers down only while it has no process itself. This moves the
 * caller to a leaf and turns them on, if the cgroup is the caller's to change and it is alone. */
void cgroup_layout_claim(void);
