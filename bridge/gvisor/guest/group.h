/* gVisor's own cgroups. The sandbox's holds init and all beneath it; the other, the supervisor. */
#pragma once

#include "base/error.h"

#include <stdint.h>

#define GROUP_SANDBOX "sandbox"
#define GROUP_SUPERVISOR "supervisor"

MUST_CHECK bool groups_make(error *err);
MUST_CHECK bool group_limit_processes(const char *group, uint32_t count, error *err);

/* The file to which a process writes "0" to join. */
int group_open_members(const char *group);

/* Returns once the processes have stopped. */
MUST_CHECK bool group_freeze(const char *group, bool frozen, error *err);

/* Each leaves out the process `spared`, and says if it found another. */
bool group_kill_all(const char *group, pid_t spared);
bool group_kill_largest(const char *group, pid_t spared);
