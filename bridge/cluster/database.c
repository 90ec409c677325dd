#include "cluster/database.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "ipc/frame.h"

#include <poll.h>
#include <postgresql/libpq-fe.h>

#define FORMAT "1"

enum { OLDEST_VERSION = 130000, SETUP_TIMEOUT_MS = 30 * 1000 };

extern const char database_schema[];
__asm__(".pushsection .rodata\n"
        ".hidden database_schema\n"
        "database_schema: .incbin \"bridge/cluster/schema.sql\"\n"
        ".byte 0\n"
        ".popsection");

#define AUTO_RESULT AUTO(result_release)

static void result_release(PGresult **result)
{
    PQclear(*result);
}

void database_close(database *db)
{
    PQfinish(TAKE(db->connection));
}

static bool lose(database *db, const char *cause, error *err)
{
    error_format(err, ERR_OUTAGE, "the database cannot be reached (%.*s); try again shortly",
                 (int)strcspn(cause, "\n"), cause);
    database_close(db);
    return false;
}

/* libpq has no deadline of its own, and a link that is cut says nothing. */
static bool await_result(database *db, int64_t deadline_ms, error *err)
{
    for (int unsent; (unsent = PQflush(db->connection)) != 0 || PQisBusy(db->connection);) {
        struct pollfd event = {PQsocket(db->connection), unsent ? POLLIN | POLLOUT : POLLIN, 0};
        int64_t left_ms = deadline_ms - clock_monotonic_ms();
        if (left_ms <= 0 || (unsent >= 0 && poll(&event, 1, (int)left_ms) == 0))
            return lose(db, "it did not answer in time", err);
        if (unsent < 0 || !PQconsumeInput(db->connection))
            return lose(db, PQerrorMessage(db->connection), err);
    }
    return true;
}

/* By the classes of SQLSTATE: the connection, a standby, a deadlock, resources, locks, shutdown. */
static bool may_pass(const char *state)
{
    static const char *const classes[] = {"08", "25", "40", "53", "55", "57"};
    for (size_t i = 0; state && i < ARRAY_LEN(classes); i++) {
        if (span_starts_with(span_of(state), classes[i]))
            return true;
    }
    return !state;
}

static bool check_result(database *db, const PGresult *result, error *err)
{
    if (PQresultStatus(result) != PGRES_FATAL_ERROR)
        return true;
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY) ?: "no cause given";
    return may_pass(PQresultErrorField(result, PG_DIAG_SQLSTATE))
               ? lose(db, message, err)
               : error_set(err, ERR_INTERNAL, "the database refused: %s", message);
}

/* The last result. Without a parameter, sql may be several statements. */
static PGresult *run(database *db, const char *sql, const char *parameter, int64_t timeout_ms,
                     error *err)
{
    int64_t deadline_ms = clock_monotonic_ms() + timeout_ms;
    if (!(parameter ? PQsendQueryParams(db->connection, sql, 1, NULL, &parameter, NULL, NULL, 0)
                    : PQsendQuery(db->connection, sql))) {
        lose(db, PQerrorMessage(db->connection), err);
        return NULL;
    }
    AUTO_RESULT PGresult *last = NULL;
    while (await_result(db, deadline_ms, err)) {
        PGresult *next = PQgetResult(db->connection);
        if (!next)
            return check_result(db, last, err) ? TAKE(last) : NULL;
        PQclear(TAKE_VALUE(last, next));
    }
    return NULL;
}

static bool execute(database *db, const char *sql, error *err)
{
    AUTO_RESULT PGresult *result = run(db, sql, NULL, SETUP_TIMEOUT_MS, err);
    return result != NULL;
}

/* Whatever the URL gives takes the place of the settings before it. An idle connection has nothing
 * to read, unless the database has closed it. */
static bool connect_if_needed(database *db, error *err)
{
    static const char *const names[] = {"connect_timeout", "application_name", "dbname",
                                        "client_encoding", NULL};
    if (db->connection && poll(&(struct pollfd){PQsocket(db->connection), POLLIN, 0}, 1, 0) == 0)
        return true;
    database_close(db);
    db->connection =
        PQconnectdbParams(names, (const char *[]){"3", "cellbridge", db->url, "UTF8"}, 1);
    if (PQstatus(db->connection) != CONNECTION_OK || PQsetnonblocking(db->connection, 1) != 0)
        return lose(db, PQerrorMessage(db->connection), err);
    /* The statements count on seeing each other's commits, and on those being kept. A node that is
     * cut off in the middle of a transaction must not keep its locks. */
    return execute(db,
                   "SET statement_timeout = '30s'; SET jit = off;"
                   "SET idle_in_transaction_session_timeout = '5s';"
                   "SET default_transaction_isolation = 'read committed';"
                   "SELECT set_config('synchronous_commit', 'on', false)"
                   " WHERE current_setting('synchronous_commit') = 'off'",
                   err);
}

/* libpq's own words could quote a part of the URL, and so of its password. */
static bool connect_first(database *db, error *err)
{
    PQconninfoOption *options = PQconninfoParse(db->url, NULL);
    PQconninfoFree(options);
    if (!options)
        return error_set(err, ERR_INVALID,
                         "the database's URL must be like postgresql://USER:PASSWORD@HOST/NAME");
    if (connect_if_needed(db, err))
        return true;
    const char *const names[] = {"connect_timeout", "dbname", NULL};
    /* One that is up has refused us, unless it came up just now. */
    if (PQpingParams(names, (const char *[]){"3", db->url}, 1) != PQPING_OK)
        return false;
    if (connect_if_needed(db, err))
        return true;
    err->code = ERR_DENIED;
    return false;
}

static bool check_server(database *db, error *err)
{
    if (PQserverVersion(db->connection) < OLDEST_VERSION)
        return error_set(err, ERR_UNSUPPORTED, "the database must be PostgreSQL %d or later",
                         OLDEST_VERSION / 10000);
    AUTO_RESULT PGresult *facts = run(db,
                                      "SELECT current_setting('server_encoding') = 'UTF8',"
                                      " current_setting('transaction_read_only') = 'off'",
                                      NULL, SETUP_TIMEOUT_MS, err);
    return facts &&
           (*PQgetvalue(facts, 0, 0) == 't' ||
            error_set(err, ERR_UNSUPPORTED, "the database's encoding must be UTF8")) &&
           (*PQgetvalue(facts, 0, 1) == 't' ||
            error_set(err, ERR_UNSUPPORTED, "the database is read-only: name the primary"));
}

static bool make_tables(database *db, error *err)
{
    AUTO_RESULT PGresult *found = run(db,
                                      "BEGIN; SELECT pg_advisory_xact_lock(hashtext('cellbridge'));"
                                      "SELECT FROM pg_namespace WHERE nspname = 'cellbridge'",
                                      NULL, SETUP_TIMEOUT_MS, err);
    return found && (PQntuples(found) > 0 || execute(db, database_schema, err)) &&
           execute(db, "COMMIT", err);
}

char *database_prepare(database *db, const char *key_check, error *err)
{
    AUTO_RESULT PGresult *settings =
        connect_first(db, err) && check_server(db, err) && make_tables(db, err)
            ? run(db,
                  "UPDATE cellbridge.settings SET key_check = coalesce(key_check, $1)"
                  " RETURNING format, key_check, id",
                  key_check, SETUP_TIMEOUT_MS, err)
            : NULL;
    if (!settings)
        return NULL;
    if (PQntuples(settings) != 1 || strcmp(PQgetvalue(settings, 0, 0), FORMAT) != 0)
        error_format(err, ERR_UNSUPPORTED, "the database's tables are not in format " FORMAT);
    else if (strcmp(PQgetvalue(settings, 0, 1), key_check) != 0)
        error_format(err, ERR_DENIED, "the cluster in this database has another cluster key");
    else
        return xstrdup(PQgetvalue(settings, 0, 2));
    return NULL;
}

const char *database_address(const database *db)
{
    return PQhostaddr(db->connection);
}

bool database_query(database *db, const json_t *request, int channel, error *err)
{
    const char *name = json_get_string(request, "statement") ?: "";
    const json_t *argument = json_object_get(request, "argument");
    if (!*name || name[strspn(name, "abcdefghijklmnopqrstuvwxyz_")] || !argument)
        return error_set(err, ERR_INVALID, "the query is malformed");
    AUTO_FREE char *sql = xasprintf("SELECT cellbridge.%s($1::jsonb)", name);
    AUTO_BUFFER buffer text = {0};
    json_write(&text, argument);
    AUTO_RESULT PGresult *rows =
        connect_if_needed(db, err)
            ? run(db, sql, buffer_string(&text), json_get_integer(request, "timeout_ms", 0), err)
            : NULL;
    for (int i = 0; rows && i < PQntuples(rows); i++) {
        if (!frame_send(channel, FRAME_JSON, span_of(PQgetvalue(rows, i, 0)), NULL, err))
            return false;
    }
    return rows != NULL;
}
