/* The inside of a realm: what its keeper sets up once and each supervisor inherits.
 *
 * A realm is a pid namespace with the keeper as PID 1, and an outer user namespace that owns the
 * other namespaces of its sandboxes. The zygote can join exactly those sandboxes, and see or
 * signal no process of the host. */
#pragma once

#include "sandbox/isolation/cgroup_layout.h"
#include "sandbox/isolation/jail.h"
#include "sandbox/template/template.h"

typedef struct realm_seat {
    template *template;
    const char *runtime_dir;
    bool has_slots;
    int outer_userns; /* -1 for an ordinary user's keeper, which is in it */
    int zygote;       /* the supervisors' end of the zygote's control socket */
    buffer filter;
    cgroup_layout cgroups;
    cpu_set_t cpus;
    size_t launch_count;
} realm_seat;

/* Makes the namespaces. The next child of the caller is PID 1, and calls seat_settle. */
MUST_CHECK bool seat_prepare(realm_seat *seat, const char *template_dir, error *err);
MUST_CHECK bool seat_settle(const realm_seat *seat, error *err);

/* The part of a jail that all in this realm share, less the root. The caller closes its runtime. */
MUST_CHECK bool seat_describe_jail(const realm_seat *seat, jail_spec *spec, error *err);

/* The host's ids for a slot, as layers.h takes them. */
id_range seat_host_ids(const realm_seat *seat, uint32_t slot);

/* Starts the template's zygote on its end of the control socket, as jail_start does. */
pid_t seat_start_zygote(const realm_seat *seat, int control, error *err);
