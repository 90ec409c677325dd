/* What a sandbox uses. It is measured when someone asks, so an idle one costs nothing. */
#pragma once

#include "server/sandboxes/call.h"

enum { USAGE_HISTORY_LEN = 120 };

typedef struct {
    int64_t epoch_ms;
    double cpu_percent;   /* of its cpu_count, since the sample before or since it started */
    int64_t memory_bytes; /* without the cache */
    int64_t cache_bytes;
    int64_t disk_bytes;
    int64_t running_cells;
} usage_sample;

/* Adds a sample, unless the sandbox has no supervisor or does not answer. done always succeeds. */
void usage_measure(sandbox *s, sandbox_done done, void *data);

/* The newest USAGE_HISTORY_LEN samples, oldest first and at most one a second. */
const usage_sample *usage_samples(const sandbox *s, size_t *count);
