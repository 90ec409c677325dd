/* Taking in what the database has given to this node. */
#pragma once

#include "server/cluster/queries.h"
#include "server/sandboxes/registry.h"

/* Runs a statement whose rows are {id, record?}, and takes in those with a record before it calls
 * done. Consumes the argument. */
void claims_run(registry *r, query_cause cause, const char *statement, json_t *argument,
                cluster_answered done, void *data);
