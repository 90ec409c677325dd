/* The changes in a folder, as E2B's FilesystemEvents. The kernel queues them until they are asked
 * for, so a watcher needs no thread. One thread may use it at a time. */
#pragma once

#include "base/json.h"

typedef struct watcher watcher;

typedef struct {
    const char *path; /* absolute */
    bool recursive;
    bool includes_entry;
} watcher_spec;

watcher *watcher_new(const watcher_spec *spec, error *err);
void watcher_free(watcher *w);

/* Borrowed. Readable while there is something to drain. */
int watcher_fd(const watcher *w);

/* Appends the events so far to the array, without waiting. If some were lost, it fails once, as
 * soon as those before them have been handed over. */
MUST_CHECK bool watcher_drain(watcher *w, json_t *events, error *err);
