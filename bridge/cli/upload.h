/* Sending single files to a sandbox. */
#pragma once

#include "base/buffer.h"
#include "cli/copy.h"

/* A local "-" is standard input. */
MUST_CHECK bool upload_file(const copier *c, const char *local, const char *remote, error *err);

enum { UPLOAD_BOUNDARY_SIZE = 33 };

/* Small files travel together in a form, so that they share the sandbox's waits for the disk.
 * All zeros is an empty batch. */
typedef struct {
    buffer form;
    size_t count;
    mode_t mode; /* of all its files */
    char boundary[UPLOAD_BOUNDARY_SIZE];
} upload_batch;

#define AUTO_UPLOAD_BATCH AUTO(upload_batch_release)

/* Sends a regular file, now or with the batch. */
MUST_CHECK bool upload_batch_add(upload_batch *batch, const copier *c, const char *local,
                                 const char *remote, error *err);

/* Sends what has not gone yet. */
MUST_CHECK bool upload_batch_flush(upload_batch *batch, const copier *c, error *err);

void upload_batch_release(upload_batch *batch);
