/* What cgroups would do, for hosts that give none, by going through a sandbox's processes.
 * proc_dir is the sandbox's own /proc. */
#pragma once

#include "base/error.h"

#include <stdint.h>
#include <sys/types.h>

/* How often memory is looked at where no cgroup bounds it. */
enum { PROCFS_POLICE_MS = 250 };

uint64_t procfs_cpu_ns(int proc_dir);

/* Anonymous and shared memory; pages that processes share are divided among them. */
uint64_t procfs_memory_bytes(int proc_dir);

/* The anonymous memory of one process in the caller's own /proc; 0 if there is none. */
uint64_t procfs_process_bytes(pid_t pid);

/* Kills the largest process if all together hold more than limit_bytes, and says if it did. */
bool procfs_enforce_memory(int proc_dir, uint64_t limit_bytes);

/* Kills every process but the first, and says if there was any. */
bool procfs_kill_all(int proc_dir);

/* The disk space of files that are open and have no name, and how much of it the first process
 * holds. */
uint64_t procfs_unlinked_bytes(int proc_dir, uint64_t *init_bytes);

/* Stops every process and returns once all have stopped, or lets them go on. */
bool procfs_freeze(int proc_dir, bool frozen, error *err);
