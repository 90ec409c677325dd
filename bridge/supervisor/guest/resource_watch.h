/* Enforces the limits that the operating system does not, and knows which limit killed a process.
 *
 * It looks only while the sandbox uses CPU time, and goes to sleep soon after that stops. */
#pragma once

#include "supervisor/guest/guest.h"

typedef struct resource_watch resource_watch;

typedef enum { LIMIT_NONE, LIMIT_MEMORY, LIMIT_DISK } exceeded_limit;

/* It lasts as long as the process. `has_files` is false for a sandbox that starts out empty. */
resource_watch *resource_watch_new(guest *g, bool has_files);

/* Call whenever the sandbox may be about to do something. Cheap. */
void resource_watch_wake(resource_watch *w);

/* The limit, if any, that accounts for a process that has just died of SIGKILL. */
exceeded_limit resource_watch_blame(resource_watch *w);

/* As last measured. */
uint64_t resource_watch_disk_bytes(const resource_watch *w);
