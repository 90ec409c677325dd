#include "server/store/store.h"

#include "base/alloc.h"
#include "base/log.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <sys/queue.h>

enum { RESERVED_BYTES = 2 * 1024 * 1024 };

typedef struct change {
    STAILQ_ENTRY(change) link;
    char *kind;
    char *id;
    char *body; /* NULL deletes */
    store_durability durability;
    store_done done;
    void *data;
    error failure;
    /* For a read, which changes nothing. */
    char *end_id;
    void (*on_read)(void *data, json_t *records, const error *err);
    json_t *records;
} change;

typedef STAILQ_HEAD(change_list, change) change_list;

struct store {
    const store_remote *operations; /* if set, the rest is idle */
    void *remote;

    sqlite3 *db;
    sqlite3_stmt *put;
    sqlite3_stmt *remove;
    uv_thread_t writer;
    uv_async_t finished_signal;
    uv_mutex_t mutex; /* guards what follows */
    uv_cond_t has_work;
    change_list waiting;
    change_list finished;
    unsigned open_transactions;
    bool closing;
};

static bool fail(const store *s, const char *action, error *err)
{
    bool full = sqlite3_errcode(s->db) == SQLITE_FULL || sqlite3_system_errno(s->db) == ENOSPC;
    return error_set(err, full ? ERR_NO_SPACE : ERR_INTERNAL, "%s the store: %s", action,
                     sqlite3_errmsg(s->db));
}

static bool run(const store *s, const char *action, const char *sql, error *err)
{
    return sqlite3_exec(s->db, sql, NULL, NULL, NULL) == SQLITE_OK || fail(s, action, err);
}

static bool prepare(const store *s, const char *sql, sqlite3_stmt **statement, error *err)
{
    return sqlite3_prepare_v2(s->db, sql, -1, statement, NULL) == SQLITE_OK || fail(s, "read", err);
}

static void statement_free(sqlite3_stmt **statement)
{
    sqlite3_finalize(*statement);
}

static json_t *read_records(const store *s, const char *kind, const char *first, const char *end,
                            error *err)
{
    AUTO(statement_free) sqlite3_stmt *query = NULL;
    if (!prepare(s,
                 "SELECT id, body FROM records WHERE kind = ? AND id >= ? AND id < ? ORDER BY id",
                 &query, err))
        return NULL;
    sqlite3_bind_text(query, 1, kind, -1, SQLITE_STATIC);
    sqlite3_bind_text(query, 2, first, -1, SQLITE_STATIC);
    sqlite3_bind_text(query, 3, end, -1, SQLITE_STATIC);
    AUTO_JSON json_t *records = json_object();
    int status;
    while ((status = sqlite3_step(query)) == SQLITE_ROW) {
        const char *id = (const char *)sqlite3_column_text(query, 0);
        const char *body = (const char *)sqlite3_column_text(query, 1);
        json_t *record = json_parse_object(span_of(body), err);
        if (!record) {
            error_prefix(err, "the stored %s %s is damaged", kind, id);
            return NULL;
        }
        json_object_set_new(records, id, record);
    }
    return status == SQLITE_DONE || fail(s, "read", err) ? TAKE(records) : NULL;
}

static bool apply(const store *s, const change *c, error *err)
{
    if (c->on_read)
        return true;
    sqlite3_stmt *statement = c->body ? s->put : s->remove;
    sqlite3_bind_text(statement, 1, c->kind, -1, SQLITE_STATIC);
    sqlite3_bind_text(statement, 2, c->id, -1, SQLITE_STATIC);
    if (c->body)
        sqlite3_bind_text(statement, 3, c->body, -1, SQLITE_STATIC);
    bool ok = sqlite3_step(statement) == SQLITE_DONE || fail(s, "write to", err);
    sqlite3_reset(statement);
    return ok;
}

static bool commit(const store *s, const change_list *batch, error *err)
{
    const char *begin = "PRAGMA synchronous = NORMAL; BEGIN";
    for (const change *c = STAILQ_FIRST(batch); c; c = STAILQ_NEXT(c, link)) {
        if (c->durability == STORE_SYNCED)
            begin = "PRAGMA synchronous = FULL; BEGIN";
    }
    bool ok = run(s, "write to", begin, err);
    for (const change *c = STAILQ_FIRST(batch); ok && c; c = STAILQ_NEXT(c, link))
        ok = apply(s, c, err);
    if (ok && run(s, "write to", "COMMIT", err))
        return true;
    run(s, "repair", "ROLLBACK", NULL);
    return false;
}

static void write_until_closed(void *data)
{
    store *s = data;
    uv_mutex_lock(&s->mutex);
    while (!s->closing || !STAILQ_EMPTY(&s->waiting)) {
        if (STAILQ_EMPTY(&s->waiting) || s->open_transactions > 0) {
            uv_cond_wait(&s->has_work, &s->mutex);
            continue;
        }
        change_list batch = STAILQ_HEAD_INITIALIZER(batch);
        STAILQ_CONCAT(&batch, &s->waiting);
        uv_mutex_unlock(&s->mutex);
        error failure = {0};
        bool committed = commit(s, &batch, &failure);
        for (change *c = STAILQ_FIRST(&batch); c; c = STAILQ_NEXT(c, link)) {
            if (c->on_read)
                c->records = read_records(s, c->kind, c->id, c->end_id, &c->failure);
            else if (!committed)
                c->failure = failure;
        }
        uv_mutex_lock(&s->mutex);
        STAILQ_CONCAT(&s->finished, &batch);
        uv_async_send(&s->finished_signal);
    }
    uv_mutex_unlock(&s->mutex);
}

static void report_finished(uv_async_t *signal)
{
    store *s = signal->data;
    change_list batch = STAILQ_HEAD_INITIALIZER(batch);
    uv_mutex_lock(&s->mutex);
    STAILQ_CONCAT(&batch, &s->finished);
    uv_mutex_unlock(&s->mutex);
    for (change *c = STAILQ_FIRST(&batch), *next; c; c = next) {
        next = STAILQ_NEXT(c, link);
        const error *err = c->failure.code == ERR_NONE ? NULL : &c->failure;
        if (c->on_read)
            c->on_read(c->data, c->records, err);
        else if (c->done)
            c->done(c->data, err);
        else if (err)
            log_error("store_failed", "cause", err->message);
        json_decref(c->records);
        free(c->end_id);
        free(c->kind);
        free(c->id);
        free(c->body);
        free(c);
    }
}

static bool check_format(const store *s, error *err)
{
    AUTO(statement_free) sqlite3_stmt *query = NULL;
    if (!prepare(s, "PRAGMA user_version", &query, err))
        return false;
    if (sqlite3_step(query) != SQLITE_ROW)
        return fail(s, "read", err);
    int version = sqlite3_column_int(query, 0);
    return version <= STORE_FORMAT_VERSION ||
           error_set(err, ERR_UNSUPPORTED, "it has format %d, and this cellbridge reads up to %d",
                     version, STORE_FORMAT_VERSION);
}

/* Makes a file before SQLite does, which would let everybody read the tokens in it. The blocks set
 * aside let sandboxes be paused, woken and killed once the disk is full. */
static bool prepare_file(const char *path, error *err)
{
    AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_errno(err, errno, "open the store");
    fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, RESERVED_BYTES);
    return true;
}

static bool connect_database(store *s, const char *path, error *err)
{
    if (!prepare_file(path, err))
        return false;
    if (sqlite3_open_v2(path, &s->db, SQLITE_OPEN_READWRITE, NULL) != SQLITE_OK)
        return fail(s, "open", err);
    if (!run(s, "open", "PRAGMA locking_mode = EXCLUSIVE", err) || !check_format(s, err) ||
        !run(s, "open",
             "PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 256;"
             "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = FAST; PRAGMA user_version = 1;"
             "CREATE TABLE IF NOT EXISTS records (kind TEXT, id TEXT, body TEXT NOT NULL,"
             " PRIMARY KEY (kind, id)) WITHOUT ROWID",
             err))
        return false;
    return prepare_file(sqlite3_filename_wal(sqlite3_db_filename(s->db, "main")), err) &&
           prepare(s, "REPLACE INTO records VALUES (?, ?, ?)", &s->put, err) &&
           prepare(s, "DELETE FROM records WHERE kind = ? AND id = ?", &s->remove, err);
}

static void release(store *s)
{
    sqlite3_finalize(s->put);
    sqlite3_finalize(s->remove);
    sqlite3_close(s->db);
    uv_cond_destroy(&s->has_work);
    uv_mutex_destroy(&s->mutex);
    free(s);
}

static store *store_new(void)
{
    store *s = xalloc(sizeof *s);
    STAILQ_INIT(&s->waiting);
    STAILQ_INIT(&s->finished);
    uv_mutex_init(&s->mutex);
    uv_cond_init(&s->has_work);
    return s;
}

store *store_open_remote(const store_remote *operations, void *remote)
{
    store *s = store_new();
    s->operations = operations;
    s->remote = remote;
    return s;
}

void store_watch(store *s, const char *kind, store_changed on_change, void *data)
{
    if (s->operations)
        s->operations->watch(s->remote, kind, on_change, data);
}

store *store_open(uv_loop_t *loop, const char *path, error *err)
{
    store *s = store_new();
    bool ok = connect_database(s, path, err);
    int started = ok ? uv_thread_create(&s->writer, write_until_closed, s) : 0;
    if (started < 0)
        ok = error_errno(err, -started, "start the store's thread");
    if (!ok) {
        error_prefix(err, "%s", path);
        release(s);
        return NULL;
    }
    uv_async_init(loop, &s->finished_signal, report_finished);
    s->finished_signal.data = s;
    return s;
}

static void release_closed(uv_handle_t *handle)
{
    release(handle->data);
}

void store_free(store *s)
{
    if (!s || s->operations)
        return;
    uv_mutex_lock(&s->mutex);
    s->closing = true;
    uv_cond_signal(&s->has_work);
    uv_mutex_unlock(&s->mutex);
    uv_thread_join(&s->writer);
    report_finished(&s->finished_signal);
    uv_close((uv_handle_t *)&s->finished_signal, release_closed);
}

json_t *store_load(store *s, const char *kind, error *err)
{
    if (s->operations)
        return s->operations->load(s->remote, kind, err);
    /* No UTF-8 text sorts after this byte. */
    return read_records(s, kind, "", "\xff", err);
}

json_t *store_load_versioned(store *s, const char *kind, int version, error *err)
{
    AUTO_JSON json_t *records = store_load(s, kind, err);
    const char *id;
    json_t *record;
    json_object_foreach (records, id, record) {
        if (json_get_integer(record, "version", 0) > version) {
            error_format(err, ERR_UNSUPPORTED, "a newer cellbridge stored the %s %s", kind, id);
            return NULL;
        }
    }
    return TAKE(records);
}

static void enqueue(store *s, change *c)
{
    uv_mutex_lock(&s->mutex);
    STAILQ_INSERT_TAIL(&s->waiting, c, link);
    uv_cond_signal(&s->has_work);
    uv_mutex_unlock(&s->mutex);
}

void store_write(store *s, const char *kind, const char *id, const json_t *record,
                 store_durability durability, store_done done, void *data)
{
    if (s->operations) {
        s->operations->write(s->remote, kind, id, record, durability, done, data);
        return;
    }
    change *c = xalloc(sizeof *c);
    c->kind = xstrdup(kind);
    c->id = xstrdup(id);
    c->durability = durability;
    c->done = done;
    c->data = data;
    if (record) {
        buffer text = {0};
        json_write(&text, record);
        c->body = buffer_take_string(&text);
    }
    enqueue(s, c);
}

void store_begin(store *s)
{
    uv_mutex_lock(&s->mutex);
    s->open_transactions++;
    uv_mutex_unlock(&s->mutex);
}

void store_commit(store *s)
{
    uv_mutex_lock(&s->mutex);
    if (--s->open_transactions == 0 && !STAILQ_EMPTY(&s->waiting))
        uv_cond_signal(&s->has_work);
    uv_mutex_unlock(&s->mutex);
}

void store_read_range(store *s, const char *kind, const char *first, const char *end,
                      void (*done)(void *data, json_t *records, const error *err), void *data)
{
    if (s->operations) {
        s->operations->read_range(s->remote, kind, first, end, done, data);
        return;
    }
    change *c = xalloc(sizeof *c);
    *c = (change){.kind = xstrdup(kind),
                  .id = xstrdup(first),
                  .durability = STORE_WRITTEN,
                  .data = data,
                  .end_id = xstrdup(end),
                  .on_read = done};
    enqueue(s, c);
}
