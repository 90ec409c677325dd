/* Keeps sparse images from growing into the reserve of the host's disk (base/disk_usage.h).
 *
 * Together they promise more than the host has. So each offers only as much free space as the host
 * has left, and a write beyond that fails at once, with ENOSPC, rather than later in the image. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <stdint.h>

/* What each image has accepted and not yet written to the host, in memory that forks share. */
typedef struct dirty_table dirty_table;
dirty_table *dirty_table_new(void);

typedef struct {
    dirty_table *dirty;
    buffer images;
    int64_t next_look_ms;
    /* Linux has made an image read-only, as after another program filled the host, and there is
     * room again. Only a new mount mends that. */
    bool needs_remount;
} host_reserve;

/* For the image `name` in dir, and a mount of it. It is in force on return. */
MUST_CHECK bool host_reserve_add(host_reserve *r, int dir, const char *name, int mount, error *err);

/* Lets that mount use all its blocks, until it is added. */
void host_reserve_lift(int mount);

/* Looks if that is due. Gives the milliseconds until the next look, or -1 if there is no image. */
int host_reserve_keep(host_reserve *r);

/* For when nothing writes any longer. */
void host_reserve_release(host_reserve *r);
