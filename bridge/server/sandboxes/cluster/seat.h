/* What a team has on one node at a time. Its volumes are folders that its sandboxes share, so they
 * are all on one node, where those sandboxes run. Its template builds are kept in one's memory.
 * A seat has a home as a sandbox has, and residence_find finds it by its id. */
#pragma once

#include "server/sandboxes/volume.h"

typedef enum { SEAT_VOLUMES, SEAT_BUILDS, SEAT_KIND_COUNT } seat_kind;

/* A new string. */
json_t *seat_id(const scope *sc, seat_kind kind);
/* Whether this node has it, and is not giving it up. */
bool seat_is_here(const scope *sc, seat_kind kind);
/* Whether a sandbox with those mounts needs its team's SEAT_VOLUMES. */
bool seat_is_needed(const json_t *mounts);

/* Takes the seat if it is free, and fetches the volumes among the mounts, which are then stored
 * from time to time. ERR_OUTAGE if another node has it. done may fire before this returns. */
void seat_prepare_mounts(scope *sc, const json_t *mounts, store_done done, void *data);

/* Whether this node has the volumes, and a sandbox that mounts any. */
bool seat_is_in_use(const scope *sc);
/* For volumes that are not in use: starts to store them and give up their seat. Gives whether the
 * node is rid of it. */
bool seat_leave(scope *sc);

/* For the registry. */
MUST_CHECK bool seat_take(registry *r, const char *id, json_t *record, error *err);
/* Starts to store the volumes that are due. */
void seat_tend(scope *sc);
/* For a worker: makes the first copy of a new volume, and fills in its volume_in_bucket. That has
 * a holder also after a failure. */
MUST_CHECK bool seat_store_new_volume(const volume *v, bool has_files, error *err);
