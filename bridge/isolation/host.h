/* What this host can enforce. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define HOST_HOW_TO_DELEGATE                                                                       \
    "To get cgroups, use the systemd unit, or start it as: systemd-run --user --scope -p "         \
    "Delegate=yes cellbridge serve (as root, without --user)."

#define HOST_HOW_TO_BOUND_DISK                                                                     \
    "For a hard disk limit, run as root on a host with loop devices and mke2fs (e2fsprogs)."

typedef struct {
    bool separate_uids;
    bool memory_cgroup; /* else memory is watched */
    bool cpu_cgroup;    /* else sandboxes are only pinned to their share of processors */
    bool pids_cgroup;   /* else an rlimit bounds processes */
    bool freezer;       /* else pausing uses signals */
    bool disk_images;   /* else disk use is watched */
    bool network;       /* else sandboxes have only their loopback */
    /* The machine's, or what the bridge's own cgroups allow, as in a container. */
    uint32_t cpu_count;
    uint64_t memory_bytes;
} host_abilities;

/* Finds out, in a few milliseconds. Call it before the monitor starts and before any thread: under
 * cgroup v2 it moves the caller into a leaf, so that its own cgroup can have children. */
void host_prepare(host_abilities *host);

/* Calls tell with one sentence for each thing that is lacking, saying how to get it. */
void host_explain(const host_abilities *host, void (*tell)(const char *sentence));
