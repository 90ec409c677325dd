/* What the files of this folder share. */
#pragma once

#include "ipc/peer.h"
#include "protocol/cluster.h"
#include "protocol/lease.h"
#include "server/cluster/cluster.h"
#include "server/cluster/queries.h"

#include <sys/queue.h>

/* A channel to cellbridge-cluster, and so a connection to the database, for one query at a time. */
typedef struct {
    peer *helper;
    json_t *rows;
    cluster_answered done; /* NULL while it is free */
    void *data;
} query_line;

struct cluster {
    cluster_options options;
    uv_loop_t *loop;
    int control;
    char node_id[CLUSTER_NODE_ID_SIZE];
    json_t *facts; /* from CLUSTER_CHECK */
    cluster_hooks hooks;
    cluster_counts counts;
    lease *lease;
    int64_t epoch;
    int64_t serial;
    int64_t revision; /* of the shared records in memory */
    struct query_queue *queries;
    struct records *records;
    struct members *members;
    struct transfers *transfers;
    struct shared_templates *templates;
};

/* queries.c */
MUST_CHECK bool query_line_open(cluster *c, query_line *line, error *err);
/* Consumes the argument. */
void query_line_send(cluster *c, query_line *line, const char *statement, json_t *argument,
                     int64_t timeout_ms, cluster_answered done, void *data);
MUST_CHECK bool queries_start(cluster *c, error *err);
/* Sends what waits, on the loop's next turn. */
void queries_schedule(cluster *c);
/* For the start. It blocks, consumes the argument, and gives a new array of rows. */
json_t *queries_run_now(cluster *c, const char *statement, json_t *argument, error *err);

/* records.c */
void records_start(cluster *c);
/* The argument for a `write`, or NULL if none is due. With before_query, any that failed are. */
json_t *records_take_batch(cluster *c, bool before_query, query_cause *cause);
/* Whether the one that was last taken may have left some for the next. */
bool records_batch_is_partial(const cluster *c);
void records_finish_batch(cluster *c, const json_t *refusals, const error *err);
/* Sends the writes that nobody waits for, and reads others' changes if there are any. */
void records_keep_up(cluster *c, int64_t latest_revision);

/* members.c */
MUST_CHECK bool members_join(cluster *c, error *err);
MUST_CHECK bool members_start(cluster *c, error *err);

/* transfers.c and templates.c */
void transfers_start(cluster *c);
MUST_CHECK bool templates_start(cluster *c, error *err);
