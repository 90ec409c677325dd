/* What builds leave behind. All of it is snapshots, which their metadata tells apart.
 *
 * A cached step is an unnamed snapshot that has its key there. A built template is one snapshot
 * NAME:TAG for each tag, which names its build and the steps that it keeps cached. A step goes by
 * the id of the sandbox in which it ran, since a forced step has the same key as the last. */
#pragma once

#include "server/sandboxes/snapshot.h"

/* The metadata of a step's sandbox, and so of its snapshot. */
json_t *catalog_step_metadata(const char *key);
bool catalog_is_step(const sandbox_settings *settings);

/* `steps` is an array of ids. */
json_t *catalog_tag_metadata(const char *build_id, const json_t *steps);
/* NULL unless the snapshot is a template's tag. */
const char *catalog_build_id(const snapshot *snap);

/* The newest step with that key which the team itself has run, or NULL. */
snapshot *catalog_find_step(const scope *owner, const char *key);

/* Deletes the team's steps, but for those that its templates keep and the keys of `kept`. */
void catalog_prune_steps(const scope *owner, json_t *kept);

/* The name by which sc knows the template of this tag, as a new string; and the tag. */
char *catalog_name_of(const scope *sc, const snapshot *tag);
const char *catalog_tag_of(const snapshot *tag);

/* Walks a template's tags from the newest to the oldest. */
snapshot *catalog_next_tag(const scope *sc, const char *name, const snapshot *previous);
