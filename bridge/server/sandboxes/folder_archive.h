/* The parts of an export that are the folder of a sandbox, a snapshot or a volume. All of this
 * blocks. */
#pragma once

#include "isolation/isolation.h"
#include "protocol/export_file.h"

/* A sandbox's history as it is at one moment, whatever its supervisor then adds or drops. */
typedef struct held_history held_history;

held_history *held_history_new(const char *dir, error *err);
void held_history_free(held_history *h);

/* Writes all that follows the manifest. `from` must not change meanwhile. history may be NULL. */
MUST_CHECK bool folder_archive_write(const isolation *iso, isolation_place from, const template *t,
                                     const held_history *history, const char *seal_key, int fd,
                                     error *err);

/* The same with its history, after a manifest that names only the template. */
MUST_CHECK bool folder_archive_write_whole(const isolation *iso, isolation_place from,
                                           const template *t, const char *seal_key, int fd,
                                           error *err);

/* On which an import takes saved memory: see memory_archive.h. */
typedef struct {
    bool may_have_memory;
    const char *seal_key;
    bool needs_seal;
    bool was_left_out; /* set if it lacked that seal */
} memory_terms;

/* Reads all that follows the manifest into an empty folder. A carried template is passed over.
 * Nothing is synced, and a failure may leave a part to be destroyed. */
MUST_CHECK bool folder_archive_read(const isolation *iso, isolation_place to, const template *t,
                                    uint64_t max_file_bytes, memory_terms *terms,
                                    export_reader *reader, error *err);

/* The same two for a volume. */
MUST_CHECK bool folder_archive_write_volume(const isolation *iso, const char *dir, uint32_t size_mb,
                                            int fd, error *err);
MUST_CHECK bool folder_archive_read_volume(const isolation *iso, const char *dir, uint32_t size_mb,
                                           export_reader *reader, error *err);
