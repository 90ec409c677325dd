/* Enforces the limits that the operating system does not: disk without an image, memory without a
 * cgroup, and what a kernel makes its supervisor hold.
 *
 * It looks often while a cell runs or the sandbox uses CPU time, and seldom while it is idle. */
#pragma once

#include "supervisor/guest/disk_watch.h"

typedef struct resource_watch resource_watch;

/* It lasts as long as the process. `has_files` is false for a sandbox that starts out empty. */
resource_watch *resource_watch_new(guest *g, bool has_files);

/* Call whenever the sandbox may be about to do something. Cheap. */
void resource_watch_wake(resource_watch *w);

/* Between the two the sandbox is never idle. Calls nest. */
void resource_watch_begin_cell(resource_watch *w);
void resource_watch_end_cell(resource_watch *w);
uint64_t resource_watch_cells_begun(const resource_watch *w);
size_t resource_watch_running_cells(const resource_watch *w);

typedef enum {
    VERDICT_NONE,
    VERDICT_DISK_LIMIT,
    VERDICT_VOLUME_LIMIT,
    VERDICT_HOST_DISK,
    VERDICT_FLOOD
} watch_verdict;

/* Why the sandbox's processes have just been killed, if they have. */
watch_verdict resource_watch_verdict(const resource_watch *w);

disk_watch *resource_watch_disk(const resource_watch *w);
