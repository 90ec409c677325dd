/* Applies a stream (protocol/archive.h), which is hostile, to a tree. */
#pragma once

#include "base/error.h"

#include <stdint.h>

typedef struct {
    int stream;
    int links; /* gets a stream of the hard links alone */
    uint64_t max_bytes;
    bool sets_owners;
} unpack_order;

/* Touches nothing outside the tree, and follows no link in it. A failure leaves a part there. It
 * fails with ERR_NO_SPACE before it would take the last of the disk. */
MUST_CHECK bool unpack(int tree, const unpack_order *order, error *err);
