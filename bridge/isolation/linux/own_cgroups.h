/* The cgroups that bound this process, v1 or v2: its own and those above it, such as a pod's. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* `root` is "" for this machine's /proc and /sys, or a folder that stands for them. */

typedef void own_cgroups_visit(void *data, const char *dir, bool is_v2);

/* Calls visit for each in that controller's hierarchy, upwards. A folder need not exist. */
void own_cgroups_walk(const char *root, const char *controller, own_cgroups_visit *visit,
                      void *data);

/* The machine's memory, or the lowest of their limits if that is less. */
uint64_t own_cgroups_memory_bytes(const char *root);

/* The processors that this process may use, or the lowest of their quotas, rounded up. */
uint32_t own_cgroups_cpu_count(const char *root);
