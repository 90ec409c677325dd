/* The part of an export that is a sandbox's saved memory. All of this blocks.
 *
 * Whoever can write that memory is in control of the gVisor that loads it. So it is sealed with a
 * key of this bridge, by which an import can tell that nobody has changed it. */
#pragma once

#include "protocol/export_file.h"

#include <sodium.h>

/* Writes all the memory in the folder `dir`, and then its seal. */
MUST_CHECK bool memory_archive_write(const char *dir, const char *key, int fd, error *err);

typedef struct {
    crypto_generichash_state hash;
    uint64_t room_bytes;
    size_t files;
    bool is_sealed;
} memory_intake;

void memory_intake_start(memory_intake *in, const char *key, uint64_t max_bytes);
bool memory_intake_wants(const export_piece *piece);
MUST_CHECK bool memory_intake_add(memory_intake *in, int folder, const export_piece *piece,
                                  error *err);

/* Removes what was added. */
MUST_CHECK bool memory_intake_discard(int folder, error *err);
