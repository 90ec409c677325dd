/* What a keeper sets up once for its template version, and its zygotes and shims inherit. */
#pragma once

#include "isolation/linux/cgroup.h"
#include "isolation/linux/container.h"
#include "monitor/request.h"
#include "monitor/save_turns.h"

/* In the keeper's mount namespace, and in memory: the template's snapshots for gVisor. The folder
 * that it covers is on every host. */
#define KEEPER_SNAPSHOTS_DIR "/sys/firmware"

typedef struct {
    const monitor_config *config;
    template *template;
    char *runtime_dir;
    /* Held open, so that an upgrade changes nothing for the sandboxes of this keeper. */
    int supervisor_program;
    int network_program;
    int gvisor_program;
    /* It owns the mounts and networks of sandboxes. -1 for an ordinary user, who is in it. */
    int outer_userns;
    /* The callers' ends of the zygotes' control sockets. */
    int kernel_zygote;
    int supervisor_zygote;
    int spare_disk;
    int state; /* the state folder, in the keeper's mount namespace */
    buffer filter;
    cgroup_layout cgroups;
    cgroup *zygote_cgroup;
    fd_list zygote_members;
    cpu_set_t cpus;
    save_turns *save_turns;
    size_t start_count;
} keeper_setup;

/* Makes the namespaces. The next child of the caller is PID 1, and calls keeper_setup_settle. */
MUST_CHECK bool keeper_setup_prepare(keeper_setup *setup, error *err);
MUST_CHECK bool keeper_setup_settle(keeper_setup *setup, error *err);

/* The part of a container that init and the zygote share, less the root. The caller closes its
 * runtime. */
MUST_CHECK bool keeper_setup_describe_container(const keeper_setup *setup, container_spec *spec,
                                                error *err);

/* The host's ids for a slot, as mounts.h takes them. */
id_range keeper_setup_host_ids(const keeper_setup *setup, uint32_t slot);
