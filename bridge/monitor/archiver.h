/* Runs cellbridge-archive (protocol/archive.h) with the ids of one slot, and no other privilege. */
#pragma once

#include "monitor/request.h"

typedef struct {
    pid_t pid;
    int call;
} archiver;

/* Borrowed. A folder is a detached mount, so that nothing lies above it. */
typedef struct {
    int tree;
    int stream;
    int second;
} archiver_fds;

/* A detached, read-only mount with nothing in it. Sets errno. */
int archiver_open_empty(void);

/* The tree shows the ids of that slot. After a success, call archiver_finish. */
MUST_CHECK bool archiver_pack(archiver *a, const monitor_config *config, uint32_t slot,
                              archiver_fds fds, bool files_only, error *err);
MUST_CHECK bool archiver_unpack(archiver *a, const monitor_config *config, uint32_t slot,
                                archiver_fds fds, int64_t max_bytes, error *err);

/* Waits until it has ended. */
MUST_CHECK bool archiver_finish(archiver *a, error *err);
