/* The folder of a sandbox, a snapshot or a volume as a cache of its copy in the bucket. A mark
 * beside it says that it is not to be trusted, so that a crash leaves no half of one. */
#pragma once

#include "isolation/isolation.h"
#include "protocol/export_file.h"
#include "server/cluster/cluster.h"

/* What the cluster itself has stored is not held to a size. */
#define PRESENCE_MAX_BYTES (INT32_MAX * (uint64_t)MIB)

/* These two take microseconds. */
bool presence_check(const char *dir);
MUST_CHECK bool presence_doubt(const char *dir, error *err);

/* The rest block. */

MUST_CHECK bool presence_remove(const isolation *iso, const char *dir, error *err);

typedef struct {
    cluster *cluster;
    const isolation *isolation;
    const char *dir;
    const char *copy; /* NULL for an empty folder */
    /* Fills the empty folder from what follows the manifest, or with a NULL reader from nothing. */
    bool (*fill)(void *data, export_reader *reader, error *err);
    void *data;
} presence_order;

/* Makes the folder, unless it is there. Any number of threads may ask for the same one. */
MUST_CHECK bool presence_ensure(const presence_order *order, error *err);
