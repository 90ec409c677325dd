/* A sandbox's memory on disk. It is there only while the sandbox's files are as they were when it
 * was saved: it appears after they are synced, and goes before anything runs on them again.
 *
 * The folder holds runsc's own files, and manifest.json:
 * {version: 1, template, mounts: [PATH], files: {PATH: [size, seconds of mtime]}}. gVisor saves no
 * file's content, so the last are the read-only files that it had open, which must not change. */
#pragma once

#include "gvisor/guest_calls.h"
#include "gvisor/host/machine.h"

/* `store` is GVISOR_STORE or GVISOR_SNAPSHOT. */
bool saved_memory_exists(const char *store);
MUST_CHECK bool saved_memory_load(const char *store, const json_t *start, machine *m, error *err);

/* All but the guest and its relay must be frozen. After a failure, discard what it left. */
MUST_CHECK bool saved_memory_write(const machine *m, const json_t *start, error *err);

MUST_CHECK bool saved_memory_discard(error *err);
