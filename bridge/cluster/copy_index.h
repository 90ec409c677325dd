/* What a copy in the bucket is made of. docs/internals/formats.md describes the format.
 *
 * An object's key is HOLDER/GENERATION-RUN-HASH. The hash is that of its bytes. The generation is
 * one more than that of the copy before, and the run is random, so no key is ever written twice. */
#pragma once

#include "base/json.h"

/* The keys of an index's chunks in order, and the hashes of what they unpack to. */
typedef struct {
    json_t *keys;
    json_t *contents;
} copy_index;

#define AUTO_COPY_INDEX AUTO(copy_index_release)
copy_index copy_index_empty(void);
void copy_index_release(copy_index *index);

void copy_index_write(const copy_index *index, buffer *out);
/* Adds to an empty index. */
MUST_CHECK bool copy_index_parse(span text, copy_index *index, error *err);

/* "GROUP/NAME", of which neither part can lead elsewhere. Both accept NULL. */
bool copy_is_holder(const char *text);
bool copy_is_key(const char *text);

/* For a key, or its last part. */
uint32_t copy_generation(const char *key);
const char *copy_hash(const char *key);
