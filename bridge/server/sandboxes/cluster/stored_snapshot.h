/* A snapshot in a cluster. Its copy is in the bucket before its record is written, and never
 * changes. Every node lists it, and fetches it at its first use there. */
#pragma once

#include "server/sandboxes/snapshot_private.h"

/* Sends its folder to the bucket, and adds "holder" and "copy" to both it and the record. done may
 * fire before this returns. */
void stored_snapshot_send(snapshot *snap, json_t *record, store_done done, void *data);

/* For a worker, before it uses the snapshot's folder. On one machine it does nothing. */
MUST_CHECK bool stored_snapshot_fetch(const snapshot *snap, const template *t, error *err);

/* Makes a record that any node has written fit this one. On one machine it does nothing. */
void stored_snapshot_localise(const registry *r, json_t *record);
