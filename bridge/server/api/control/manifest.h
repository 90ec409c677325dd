/* The manifest of an export, which docs/internals/formats.md describes. Its settings are the body
 * of a create, and are read as one, so that an archive gets nothing that its importer could not ask
 * for. */
#pragma once

#include "server/sandboxes/import.h"
#include "server/sandboxes/snapshot.h"
#include "server/sandboxes/volume.h"

/* A new manifest, to which one of the two below is added. */
json_t *manifest_new(const sandbox_settings *settings, const template *t, const json_t *not_kept);
void manifest_add_sandbox(json_t *manifest, const sandbox *s, bool with_identity);
void manifest_add_snapshot(json_t *manifest, const snapshot *snap);

json_t *manifest_new_for_volume(const volume *v, bool with_identity);

/* What the importer chooses. */
typedef struct {
    const char *template_name; /* NULL for the archive's own */
    int64_t disk_mb;           /* 0 for the archive's own */
    bool keeps_identity;
} import_choices;

/* Fills in all but the reader. The order borrows from the manifest, and is to be released also
 * after a failure. */
MUST_CHECK bool manifest_read(const scope *sc, json_t *manifest, const import_choices *choices,
                              import_order *order, error *err);
void manifest_release_order(import_order *order);

/* For a manifest that has "volume". */
MUST_CHECK bool manifest_read_volume(const json_t *manifest, const import_choices *choices,
                                     volume_order *order, error *err);

/* A new array: what the export lacked, and the limits that the imported sandbox did not get. */
json_t *manifest_not_kept(const json_t *manifest, const sandbox *s);
