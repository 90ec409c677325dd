/* The insides of a snapshot, for the files of this folder alone. */
#pragma once

#include "server/sandboxes/private.h"
#include "server/sandboxes/snapshot.h"

/* Whose ids own a snapshot's files. No sandbox has this slot. */
enum { SNAPSHOT_UID_SLOT = 0 };

struct snapshot {
    TAILQ_ENTRY(snapshot) link;
    registry *registry;
    scope *owner;
    unsigned references; /* its folder is removed with the last */
    char *id;
    char *dir;
    char *sandbox_id;
    char *template_dir;
    bool named;
    int64_t created_us;
    int64_t charged_mb; /* to its team's disk quota */
    sandbox_settings settings;
    json_t *in_bucket; /* {holder?, copy?}: see cluster/stored_snapshot.h */
};

/* A new string. */
char *snapshot_folder_path(const registry *r, const char *folder_name);

/* Both accept NULL. */
snapshot *snapshot_ref(snapshot *snap);
void snapshot_unref(snapshot *snap);

/* Whether a snapshot may have that name, and none has it yet. */
MUST_CHECK bool snapshot_check_free(const scope *owner, const char *name, error *err);

/* Stores and lists one whose folder is whole and on disk. */
void snapshot_add(scope *owner, const char *name, json_t *record, store_done done, void *data);
/* The same, replacing one that has the name. */
void snapshot_put(scope *owner, const char *name, json_t *record, store_done done, void *data);

/* Loads the stored snapshots, and removes those of folder_names that belong to none. */
MUST_CHECK bool snapshot_load_all(registry *r, const json_t *folder_names, error *err);
