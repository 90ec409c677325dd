/* Export archives in the bucket, cut into chunks that later copies share. The arguments and the new
 * results are those of CLUSTER_STORE, CLUSTER_FETCH and CLUSTER_SWEEP. */
#pragma once

#include "cluster/bucket.h"

json_t *copies_store(bucket *b, const char *holder, const char *previous, const char *base,
                     int archive, error *err);
json_t *copies_fetch(bucket *b, const char *copy, int archive, error *err);
json_t *copies_sweep(bucket *b, const char *holder, const char *kept, error *err);
