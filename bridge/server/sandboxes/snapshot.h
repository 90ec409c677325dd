/* A kept copy of a sandbox's files and Python variables, from which new sandboxes can be made. It
 * outlives its sandbox. Its id is NAME:TAG, or TEAM/NAME:TAG if it is not the operator's. A caller
 * may leave out ":default", and its own team. */
#pragma once

#include "server/sandboxes/call.h"
#include "server/sandboxes/scope.h"

typedef struct snapshot snapshot;

typedef struct {
    const char *name; /* NULL for a random one; a snapshot that has it already is replaced */
    bool files_only;
    int64_t charged_mb; /* to the team's disk quota; 0 for all of the sandbox's disk */
} snapshot_order;

/* The result is {"id", "not_kept"?}. The sandbox ends in the state that it was in. */
void snapshot_take(sandbox *s, snapshot_order order, sandbox_done done, void *data);

/* ERR_INVALID if it is malformed, and ERR_CONFLICT if a template on the host has it. */
MUST_CHECK bool snapshot_check_name(const scope *owner, const char *name, error *err);

/* Makes a snapshot with the same content for each of `names`, an array of checked names, and gives
 * them that environment and metadata. Those that have the names already are replaced. */
void snapshot_copy(snapshot *from, const json_t *names, json_t *env, json_t *metadata,
                   store_done done, void *data);

/* NULL if there is none. */
snapshot *snapshot_find(const scope *sc, const char *id);

/* Walks them from the newest to the oldest, as scope_next does. */
snapshot *snapshot_next(const scope *sc, const snapshot *previous);

/* Sandboxes that were made from it are not affected. done fires from the loop. */
void snapshot_delete(snapshot *snap, sandbox_done done, void *data);

/* A new string: the id that the scope means by that name. */
char *snapshot_full_id(const scope *sc, const char *name);

scope *snapshot_owner(const snapshot *snap);
const char *snapshot_id(const snapshot *snap);
/* Whether the caller chose its name. */
bool snapshot_is_named(const snapshot *snap);
const char *snapshot_sandbox_id(const snapshot *snap);
const char *snapshot_dir(const snapshot *snap);
int64_t snapshot_created_us(const snapshot *snap);
const sandbox_settings *snapshot_get_settings(const snapshot *snap);
const char *snapshot_template_dir(const snapshot *snap);
