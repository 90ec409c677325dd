/* Archives to and from the bucket. */
#pragma once

#include "server/cluster/cluster.h"

/* As worker_run, but only a few at a time, so that a slow bucket leaves workers for all else. */
void cluster_work(cluster *c, bool (*work)(void *data, error *err), store_done done, void *data);
bool cluster_has_spare_workers(const cluster *c);

/* A name for a new folder of the bucket, as a new string. */
json_t *cluster_new_holder(const char *group, const char *id);

/* Starts to remove what only the holder's earlier copies need; with no copy, everything. */
void cluster_sweep(cluster *c, const char *holder, const char *copy);

/* These block, and are for workers. They consume a request of protocol/cluster.h. */

/* fd may be -1. */
json_t *cluster_call(cluster *c, json_t *request, int fd, error *err);
/* `use` writes the archive that is stored, or reads the one that is fetched. */
json_t *cluster_stream(cluster *c, json_t *request, bool (*use)(void *data, int fd, error *err),
                       void *data, error *err);
