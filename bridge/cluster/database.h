/* One connection to PostgreSQL, which is made when it is needed. The only place that sees libpq. */
#pragma once

#include "base/json.h"

typedef struct {
    const char *url;
    struct pg_conn *connection;
} database;

#define AUTO_DATABASE AUTO(database_close)
void database_close(database *db);

/* Checks that it can serve a cluster whose key has that hash, and makes the tables if there are
 * none. Gives the cluster's id, as a new string. */
char *database_prepare(database *db, const char *key_check, error *err);
/* Of the server that database_prepare reached. Empty for a Unix socket. */
const char *database_address(const database *db);

/* See CLUSTER_QUERY. The rows go to `channel`. */
MUST_CHECK bool database_query(database *db, const json_t *request, int channel, error *err);
