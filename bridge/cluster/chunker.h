/* Cuts a stream where its content says, so that a change moves only the cuts around it. */
#pragma once

#include "base/span.h"

#include <stdint.h>

enum { CHUNK_MIN_BYTES = 128 * 1024, CHUNK_MAX_BYTES = 1024 * 1024 };

/* The length of the first chunk. `bytes` has CHUNK_MAX_BYTES or more, or is all that is left. */
size_t chunker_cut(span bytes);
