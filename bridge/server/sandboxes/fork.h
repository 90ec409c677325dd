/* Independent copies of a sandbox's files and Python variables, as new running sandboxes. */
#pragma once

#include "server/sandboxes/sandbox.h"

enum { FORK_MAX_COUNT = 100 };

typedef struct {
    sandbox *copy; /* NULL if this one failed */
    error failure;
} fork_outcome;

typedef struct {
    const fork_outcome *outcomes;
    size_t count;
    json_t *not_kept; /* as in a supervisor's report, or NULL */
} fork_report;

typedef struct {
    size_t count;
    int64_t timeout_s;
    bool fresh_seeds;
} fork_order;

/* Fires exactly once, with a report or an error. Both are borrowed. */
typedef void (*fork_done)(void *data, const fork_report *report, const error *err);

/* The parent is frozen while it is copied, and ends in the state that it was in. */
void fork_sandbox(sandbox *parent, fork_order order, fork_done done, void *data);
