/* Writes a sandbox, a snapshot or a volume as one archive. See protocol/export_file.h. */
#pragma once

#include "server/sandboxes/snapshot.h"
#include "server/sandboxes/volume.h"

typedef struct {
    int fd; /* blocking; borrowed until done */
    bool files_only;
    /* Gives a new manifest. not_kept is as in a supervisor's report, or NULL. */
    json_t *(*describe)(void *data, const sandbox_settings *settings, const template *t,
                        const json_t *not_kept);
    /* Fires exactly once, possibly before the asking function returns. */
    void (*done)(void *data, const error *err);
    void *data;
} export_order;

/* The sandbox is frozen while it is copied, not while the archive is sent, and ends in the state
 * that it was in. */
void export_sandbox(sandbox *s, export_order order);

void export_snapshot(snapshot *snap, export_order order);

/* Its files are read while sandboxes go on using them. It consumes the manifest, and so does not
 * call describe. */
void export_volume(scope *sc, const volume *v, json_t *manifest, export_order order);
