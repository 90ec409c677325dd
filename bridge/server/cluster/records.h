/* The store, in the cluster's database. A record is one of three sorts.
 *
 * - A sandbox or a seat has a home: only the node that has it can write it. Its member "row" is not
 *   stored in it, but gives the other columns of the table `homes`.
 * - A kind that is watched is shared: every node keeps it in memory. A write is reported once the
 *   others have read it. Its "holder" is a folder of the bucket that goes with it, and no two of a
 *   team's volumes or secrets can have the same "name".
 * - Any other is plain.
 *
 * A write that is not shared, and fails for an outage, is made again until it succeeds. */
#pragma once

#include "server/cluster/cluster.h"

#define RECORD_KIND_SEAT "seat"
/* Deleting one says that this folder of the bucket is empty. */
#define RECORD_KIND_TRASH "trash"

/* Sends the writes that nobody waits for, before the next query. */
void cluster_flush(cluster *c);
/* Does that, and applies the writes of other nodes. */
void cluster_catch_up(cluster *c, store_done done, void *data);

/* For a watcher whose work goes on after it returns. cluster_catch_up waits until the second has
 * been called, with what the first gave. */
void *cluster_begin_effect(cluster *c);
void cluster_end_effect(void *effect, const error *err);

/* Consumes a row for the table `audit`. It is sent within a few seconds, or dropped if too many are
 * waiting. */
void cluster_add_audit(cluster *c, json_t *row);

/* Has a folder of the bucket removed, in time, whose record will never be written. That of a shared
 * write which fails needs no such call. */
void cluster_abandon_holder(cluster *c, const char *holder);

/* A record with a home as the statements take it, as a new object. */
json_t *cluster_change_of_home(const char *id, const json_t *record);
/* Sets err for a statement's "refusal", and gives false. NULL is none. */
bool cluster_check_refusal(const char *refusal, const char *kind, error *err);
