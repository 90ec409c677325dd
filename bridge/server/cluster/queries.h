/* Statements of cluster/schema.sql. They run in the order asked, and each sees the store's earlier
 * writes, other than those that nobody waits for. */
#pragma once

#include "server/cluster/cluster.h"

typedef enum { QUERY_FOR_REQUEST, QUERY_FOR_UPKEEP } query_cause;

/* Both are borrowed. rows is NULL after a failure, when the statement may still have been run. */
typedef void (*cluster_answered)(void *data, json_t *rows, const error *err);

/* Consumes the argument, which may be NULL. `statement` must last. */
void cluster_query(cluster *c, query_cause cause, const char *statement, json_t *argument,
                   cluster_answered done, void *data);
