/* The limits that each process of a sandbox carries itself, whether init or a zygote starts it. */
#pragma once

#include "ipc/frame.h"

#include <sched.h>

typedef struct {
    cpu_set_t cpus;
    uint32_t max_processes;
    bool forbids_set_id; /* see set_id_filter.h */
    bool allows_openat2;
} process_limits;

/* Joins each cgroup whose member list is open in cgroup_fds, then takes on the limits. */
MUST_CHECK bool process_limits_apply(const process_limits *a, const int *cgroup_fds,
                                     size_t cgroup_count, error *err);
