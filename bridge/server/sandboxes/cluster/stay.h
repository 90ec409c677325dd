/* What a sandbox has in a cluster that it has not on one machine: a stay on this node, and a copy
 * in the bucket. These are the points at which the rest of the registry meets that. Those that take
 * a sandbox or an operation do nothing on one machine. */
#pragma once

#include "server/cluster/cluster.h"
#include "server/sandboxes/operation.h"
#include "server/sandboxes/private.h"

struct stay {
    /* Stored: {holder?, copy?, base?, stored_ms?, contexts?}. The base is the copy of a snapshot,
     * whose chunks this one's can share. */
    json_t *in_bucket;
    bool is_current; /* stored too: nothing has run since the copy was made */

    bool is_away;    /* its files have not been fetched */
    bool is_leaving; /* it is being handed to the cluster */
    bool releases;   /* its record gives it up */
    bool has_moved;
    bool is_storing; /* outside any operation */
    uint64_t store_count;
    int64_t level_ms;     /* since the epoch: when its copy was last seen to have all */
    char *loss;           /* for its next start to tell */
    int64_t stores_at_ms; /* these three by the monotonic clock */
    int64_t used_ms;
    int64_t retry_ms;
};

/* What the registry keeps for the cluster. */
struct node {
    json_t *departing; /* ids whose files or records are still being removed */
    bool is_unsure;    /* the database may have given it sandboxes that it has not heard of */
    bool is_claiming;
    unsigned stores; /* in the background */
    int64_t tidies_at_ms;
    json_t *closed; /* addresses that no sandbox may reach */
};

static inline cluster *cluster_of(const registry *r)
{
    return r->config->cluster;
}

/* stay.c */
struct stay *stay_new(const registry *r);
void stay_free(struct stay *stay);
void stay_write_record(const sandbox *s, json_t *record);
void stay_read_record(sandbox *s, const json_t *record);
/* For one that this node had before its server started. */
void stay_resume(sandbox *s);
/* For a new sandbox whose files come from those. */
void stay_build_on(sandbox *s, const json_t *snapshot_in_bucket);
void stay_fork_from(sandbox *s, const sandbox *parent);
/* For how long it has had work that its copy lacks; 0 if it has none. */
int64_t stay_lag_ms(const sandbox *s);
/* Call it just before the sandbox may begin to run again. */
void stay_note_if_level(sandbox *s);
/* Stores its record outside any operation, unless it is no longer this node's. */
void stay_save(sandbox *s, store_done done, void *data);
/* Deletes the record of one that was never acknowledged, if this node has written it. */
void stay_forget(sandbox *s);
/* No other sandbox with its id can come to this node until its operations have ended. */
void stay_note_departure(sandbox *s);
void stay_note_operation_end(const operation *op);
/* Ends it and removes its files, and leaves its record to whichever node has that now. */
void stay_discard(sandbox *s);
MUST_CHECK bool stay_check_here(const sandbox *s, error *err);
/* Why its last start had less than it left off with, for the caller to free; or NULL. */
char *stay_take_loss(sandbox *s);
/* Makes a record from another node fit this one. */
void stay_localise(const registry *r, json_t *record);
/* A label by which the database finds sandboxes, as a new string. */
json_t *stay_label(const char *sort, const char *name, const json_t *value);

/* arrival.c */
/* An operation step: fetches the files of a sandbox that is away. */
void stay_fetch(operation *op);
/* Gives true if there is something to do first, after which it calls `launch` again. */
bool stay_delays_launch(operation *op, operation_step launch);

/* storing.c */
/* An operation step: brings the copy of a sandbox that has no processes up to date. */
void stay_store(operation *op);
/* The same for any sandbox. One that runs is frozen only while its files are read. */
void stay_store_in_background(sandbox *s);

/* team_use.c */
/* As stay_delays_launch, to have the database hold the sandbox's team to its quotas. */
bool stay_delays_admission(operation *op, operation_step admit);

/* tending.c */
/* Before and after the registry loads its records. */
void node_open(registry *r);
MUST_CHECK bool node_finish_opening(registry *r, error *err);
void node_store_those_due(registry *r);
