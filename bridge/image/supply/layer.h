/* Applies a layer of a container image: a tar, plain or compressed by gzip or zstd, with whiteouts.
 *
 * Every path is resolved as if the folder were "/". A file is replaced and never written to, so the
 * folder may be made of hard links to the layer beneath. Devices and set-id bits are left out. */
#pragma once

#include "base/error.h"

#include <stdint.h>

#define LAYER_MAX_BYTES (UINT64_C(64) << 30)
#define LAYER_MAX_ENTRIES UINT64_C(2000000)

typedef struct {
    const char *diff_id; /* "sha256:HEX" of the uncompressed tar; NULL to take any */
    uint64_t max_bytes;  /* of that tar, and of the files in it */
    uint64_t max_entries;
} layer_terms;

/* After a failure the folder holds a part of the layer. */
MUST_CHECK bool layer_apply(int layer_fd, int root_fd, const layer_terms *terms, error *err);
