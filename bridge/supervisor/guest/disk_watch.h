/* Measures a sandbox's files and volumes, and judges them where no image bounds them. */
#pragma once

#include "supervisor/guest/guest.h"

typedef struct disk_watch disk_watch;

typedef enum { EXCESS_OF_SANDBOX, EXCESS_OF_VOLUME, EXCESS_OF_HOST } disk_excess;
typedef void disk_excess_fn(void *owner, disk_excess cause);

/* It lasts as long as the process. `has_files` is false for a sandbox that starts out empty. */
disk_watch *disk_watch_new(guest *g, bool has_files, disk_excess_fn *on_excess, void *owner);

/* Begins a measurement if one is due. `has_run`: the sandbox has used the processor since the last
 * call. Gives the milliseconds that a fast writer would take to reach a limit. */
int64_t disk_watch_look(disk_watch *w, bool has_run);

/* Gives a recent measurement: at once, or else when it has been made. */
typedef void disk_bytes_fn(void *data, uint64_t disk_bytes);
void disk_watch_ask(disk_watch *w, disk_bytes_fn *answer, void *data);
