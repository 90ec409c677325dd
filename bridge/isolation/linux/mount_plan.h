/* The file system that a confined process sees. */
#pragma once

#include "base/error.h"

#include <sched.h>
#include <stdint.h>

typedef struct {
    int tree; /* a detached mount */
    const char *path;
    const char *hidden[3]; /* folders to be shown empty, each as "/a/b" from `path`, or NULL */
} extra_mount;

typedef struct {
    int root; /* a detached mount */
    int runtime;
    bool borrows_host;
    bool shares_pids;       /* no pid namespace of its own, and so no /proc of its own */
    bool shows_all_of_proc; /* as Linux demands of a process that is to mount another */
    bool locks_interpreter; /* /opt is read-only */
    uint32_t memory_mb;     /* what /proc and /sys report; 0 for the host's */
    uint32_t shared_memory_mb;
    const cpu_set_t *cpus;
    /* Further mounts, resolved within the root. Those in /dev get their mount points made. */
    const extra_mount *extras;
    size_t extra_count;
} mount_plan;

/* Builds the tree and makes it the root. The caller has a new mount namespace, and is its owner. */
MUST_CHECK bool mount_plan_enter(const mount_plan *plan, error *err);

/* What a plan that borrows the host shows, where these are folders. Ended by NULL. */
extern const char *const mount_plan_host_folders[];

/* Whether a plan that borrows the host shows this host path. */
bool mount_plan_shows(const char *host_path);
