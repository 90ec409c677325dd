#include "server/cluster/records.h"

#include "base/alloc.h"
#include "base/id.h"
#include "base/log.h"
#include "server/cluster/audit_backlog.h"
#include "server/cluster/private.h"

#include <sys/param.h>

#define KIND_SANDBOX "sandbox"
/* Each node has its own. */
#define KIND_METER "meter"

enum { WRITER_SIZE = 17 };

typedef struct waiter {
    STAILQ_ENTRY(waiter) link;
    char *key;
    store_done done;
    void *data;
} waiter;

typedef STAILQ_HEAD(waiter_list, waiter) waiter_list;

typedef struct {
    json_t *changes; /* the latest for each record, by key_of, in order */
    waiter_list waiters;
} batch;

typedef struct watcher {
    struct watcher *next;
    const char *kind;
    store_changed apply;
    void *data;
} watcher;

struct records {
    store *store;
    batch next, sent;
    audit_backlog *audit;
    bool is_urgent;   /* the next batch must not wait for a renewal */
    bool is_flushing; /* nor is it for a request */
    bool has_retries;
    watcher *watchers;
    /* Marks the shared writes that are known to be in memory, and so need not be read back. */
    char writer[WRITER_SIZE];
    json_t *overtaken; /* by key, for writes not yet reported: null, or a later one of another's */
    /* The next batch was made from memory that lacks the revisions after this one. */
    int64_t next_basis;
    unsigned effects;
    waiter_list catching_up;
};

static void batch_init(batch *b)
{
    *b = (batch){.changes = json_object()};
    STAILQ_INIT(&b->waiters);
}

static char *key_of(const char *kind, const char *id)
{
    return xasprintf("%s %s", kind, id);
}

static const watcher *watcher_of(const cluster *c, const char *kind)
{
    const watcher *w = c->records->watchers;
    while (w && strcmp(w->kind, kind) != 0)
        w = w->next;
    return w;
}

static bool has_home(const char *kind)
{
    return strcmp(kind, KIND_SANDBOX) == 0 || strcmp(kind, RECORD_KIND_SEAT) == 0;
}

static char *stored_kind(const cluster *c, const char *kind)
{
    return strcmp(kind, KIND_METER) == 0 ? xasprintf("%s@%s", kind, c->node_id) : xstrdup(kind);
}

static json_t *body_of(const json_t *record)
{
    if (!record)
        return json_null();
    AUTO_BUFFER buffer text = {0};
    json_write(&text, record);
    return json_stringn_nocheck(text.data, text.len);
}

json_t *cluster_change_of_home(const char *id, const json_t *record)
{
    AUTO_JSON json_t *rest = json_copy((json_t *)record);
    json_object_del(rest, "row");
    json_t *change = json_pack("{ss ss so}", "table", "home", "id", id, "body", body_of(rest));
    json_object_update(change, json_object_get(record, "row"));
    return change;
}

static json_t *change_of(const cluster *c, const char *kind, const char *id, const json_t *record)
{
    if (has_home(kind))
        return cluster_change_of_home(id, record);
    AUTO_FREE char *own_kind = stored_kind(c, kind);
    const char *table = strcmp(kind, RECORD_KIND_TRASH) == 0 ? "trash" : "plain";
    const char *name = json_get_string(record, "name");
    bool is_named = name && (strcmp(kind, "volume") == 0 || strcmp(kind, "secret") == 0);
    AUTO_FREE char *full_name =
        is_named ? xasprintf("%s/%s", json_get_string(record, "team") ?: "", name) : NULL;
    return json_pack("{ss ss ss so ss* ss* sO*}", "table", watcher_of(c, kind) ? "shared" : table,
                     "kind", own_kind, "id", id, "body", body_of(record), "holder",
                     json_get_string(record, "holder"), "name", full_name, "deleted",
                     json_object_get(record, "deleted"));
}

static bool is_shared(const json_t *change)
{
    return strcmp(json_get_string(change, "table"), "shared") == 0;
}

static void add_waiter(waiter_list *list, const char *key, store_done done, void *data)
{
    waiter *w = xalloc(sizeof *w);
    *w = (waiter){.key = xstrdup(key), done, data};
    STAILQ_INSERT_TAIL(list, w, link);
}

static waiter *take_waiter(waiter_list *list)
{
    waiter *w = STAILQ_FIRST(list);
    if (w)
        STAILQ_REMOVE_HEAD(list, link);
    return w;
}

static void report(waiter *w, const error *err)
{
    if (w->done)
        w->done(w->data, err);
    else if (err && err->code != ERR_OUTAGE)
        log_error("store_failed", "cause", err->message);
    free(w->key);
    free(w);
}

static void abandon(struct records *r, const char *holder, const char *kind, const char *id)
{
    if (!holder)
        return;
    AUTO_FREE char *key = key_of("abandoned", holder);
    json_object_set_new(r->next.changes, key,
                        json_pack("{ss ss ss* ss*}", "table", "abandoned", "holder", holder, "kind",
                                  kind, "id", id));
}

void cluster_abandon_holder(cluster *c, const char *holder)
{
    abandon(c->records, holder, NULL, NULL);
}

/* For a change that may not have been made. The database knows whether it was. */
static void abandon_holder_of(struct records *r, const json_t *change)
{
    if (change && is_shared(change))
        abandon(r, json_get_string(change, "holder"), json_get_string(change, "kind"),
                json_get_string(change, "id"));
}

static void write_record(void *data, const char *kind, const char *id, const json_t *record,
                         store_durability durability, store_done done, void *done_data)
{
    cluster *c = data;
    struct records *r = c->records;
    AUTO_FREE char *key = key_of(kind, id);
    int64_t unapplied = json_get_integer(json_object_get(r->overtaken, key), "revision", INT64_MAX);
    r->next_basis = MIN(r->next_basis, unapplied - 1);
    AUTO_JSON json_t *replaced = json_incref(json_object_get(r->next.changes, key));
    json_object_del(r->next.changes, key);
    json_object_set_new(r->next.changes, key, change_of(c, kind, id, record));
    abandon_holder_of(r, replaced);
    if (!done && durability == STORE_WRITTEN)
        return;
    add_waiter(&r->next.waiters, key, done, done_data);
    r->is_urgent = true;
    queries_schedule(c);
}

void cluster_add_audit(cluster *c, json_t *row)
{
    audit_backlog_add(c->records->audit, row);
}

bool records_batch_is_partial(const cluster *c)
{
    return audit_backlog_batch_is_partial(c->records->audit);
}

json_t *records_take_batch(cluster *c, bool before_query, query_cause *cause)
{
    struct records *r = c->records;
    *cause = r->is_urgent ? QUERY_FOR_REQUEST : QUERY_FOR_UPKEEP;
    if (!r->is_urgent && !r->is_flushing && !(before_query && r->has_retries))
        return NULL;
    r->is_urgent = r->is_flushing = r->has_retries = false;
    if (json_object_size(r->next.changes) == 0 && audit_backlog_is_empty(r->audit))
        return NULL;
    json_t *changes = json_array();
    const char *key;
    json_t *change;
    json_object_foreach (r->next.changes, key, change)
        json_array_append(changes, change);
    /* The batch that was sent is empty by now. */
    r->sent.changes = TAKE_VALUE(r->next.changes, r->sent.changes);
    STAILQ_CONCAT(&r->sent.waiters, &r->next.waiters);
    int64_t basis = TAKE_VALUE(r->next_basis, INT64_MAX);
    return json_pack("{so so sI ss}", "changes", changes, "audit",
                     audit_backlog_take_batch(r->audit), "revision",
                     (json_int_t)MIN(basis, c->revision), "writer", r->writer);
}

bool cluster_check_refusal(const char *refusal, const char *kind, error *err)
{
    if (!refusal)
        return true;
    if (strcmp(refusal, "taken") == 0)
        return error_set(err, ERR_CONFLICT, "that %s exists already", kind);
    if (strcmp(refusal, "used") == 0)
        return error_set(err, ERR_CONFLICT, "that %s is mounted by a sandbox: kill that first",
                         kind);
    return error_set(err, ERR_OUTAGE, "another request is changing that %s; try again", kind);
}

static void apply(const cluster *c, const json_t *row)
{
    const watcher *w = watcher_of(c, json_get_string(row, "kind") ?: "");
    json_t *record = json_object_get(row, "record");
    if (w)
        w->apply(w->data, json_get_string(row, "id"), json_is_object(record) ? record : NULL);
}

typedef struct {
    cluster *cluster;
    waiter_list waiters;
} announcement;

static void on_announced(void *data, const error *err)
{
    (void)err;
    AUTO_FREE announcement *a = data;
    json_t *overtaken = a->cluster->records->overtaken;
    for (waiter *w; (w = take_waiter(&a->waiters));) {
        AUTO_JSON json_t *later = json_incref(json_object_get(overtaken, w->key));
        json_object_del(overtaken, w->key);
        report(w, NULL);
        apply(a->cluster, later);
    }
}

static void keep_for_retry(struct records *r)
{
    json_t *kept = json_object();
    const char *key;
    json_t *change;
    json_object_foreach (r->sent.changes, key, change) {
        if (!is_shared(change) && !json_object_get(r->next.changes, key))
            json_object_set(kept, key, change);
    }
    json_object_update_new(kept, TAKE_VALUE(r->next.changes, kept));
    r->has_retries = true;
    id_random_hex(r->writer, sizeof r->writer);
}

static void note_refusals(json_t *changes, const json_t *refusals)
{
    size_t next = 0;
    int64_t index = 0;
    const char *key;
    json_t *change;
    json_object_foreach (changes, key, change) {
        const json_t *refusal = json_array_get(refusals, next);
        if (json_get_integer(refusal, "index", -1) != index++)
            continue;
        json_object_set(change, "refusal", json_object_get(refusal, "refusal"));
        next++;
    }
}

static void abandon_unwritten(struct records *r, bool has_failed)
{
    const char *key;
    json_t *change;
    json_object_foreach (r->sent.changes, key, change) {
        if (has_failed || json_object_get(change, "refusal"))
            abandon_holder_of(r, change);
    }
}

void records_finish_batch(cluster *c, const json_t *refusals, const error *err)
{
    struct records *r = c->records;
    if (err && err->code == ERR_OUTAGE) {
        keep_for_retry(r);
    } else {
        audit_backlog_drop_batch(r->audit);
        r->is_flushing |= audit_backlog_batch_is_partial(r->audit);
    }
    note_refusals(r->sent.changes, refusals);
    abandon_unwritten(r, err != NULL);
    announcement *a = xalloc(sizeof *a);
    a->cluster = c;
    STAILQ_INIT(&a->waiters);
    for (waiter *w; (w = take_waiter(&r->sent.waiters));) {
        const json_t *change = json_object_get(r->sent.changes, w->key);
        error why;
        if (err || !cluster_check_refusal(json_get_string(change, "refusal"),
                                          json_get_string(change, "kind") ?: KIND_SANDBOX, &why)) {
            report(w, err ?: &why);
        } else if (is_shared(change)) {
            json_object_set_new(r->overtaken, w->key, json_null());
            STAILQ_INSERT_TAIL(&a->waiters, w, link);
        } else {
            report(w, NULL);
        }
    }
    json_object_clear(r->sent.changes);
    if (STAILQ_EMPTY(&a->waiters))
        free(a);
    else
        c->hooks.announce(c->hooks.router, on_announced, a);
}

void *cluster_begin_effect(cluster *c)
{
    c->records->effects++;
    return c;
}

void cluster_end_effect(void *effect, const error *err)
{
    (void)err;
    struct records *r = ((cluster *)effect)->records;
    if (--r->effects > 0)
        return;
    for (waiter *w; (w = take_waiter(&r->catching_up));)
        report(w, NULL);
}

typedef struct {
    cluster *cluster;
    store_done done;
    void (*on_read)(void *data, json_t *records, const error *err);
    void *data;
} reading;

static reading *reading_new(reading details)
{
    return memcpy(xalloc(sizeof details), &details, sizeof details);
}

static void on_changes(void *data, json_t *rows, const error *err)
{
    AUTO_FREE reading *asked = data;
    cluster *c = asked->cluster;
    struct records *r = c->records;
    cluster_begin_effect(c);
    bool is_crossed = false;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        if (json_get_integer(row, "revision", 0) <= c->revision)
            continue;
        AUTO_FREE char *key = key_of(json_get_string(row, "kind"), json_get_string(row, "id"));
        bool is_own = strcmp(json_get_string(row, "writer"), r->writer) == 0;
        /* A write that waits was made without this one. It goes first, so that it is refused. */
        if ((is_crossed = !is_own && json_object_get(r->next.changes, key)))
            break;
        c->revision = json_get_integer(row, "revision", 0);
        if (is_own)
            continue;
        if (json_object_get(r->overtaken, key))
            json_object_set(r->overtaken, key, row);
        else
            apply(c, row);
    }
    if (is_crossed)
        cluster_catch_up(c, asked->done, asked->data);
    else if (asked->done && err)
        asked->done(asked->data, err);
    else if (asked->done)
        add_waiter(&r->catching_up, "", asked->done, asked->data);
    cluster_end_effect(c, NULL);
}

void cluster_flush(cluster *c)
{
    c->records->is_flushing = true;
    queries_schedule(c);
}

void cluster_catch_up(cluster *c, store_done done, void *data)
{
    cluster_flush(c);
    cluster_query(c, done ? QUERY_FOR_REQUEST : QUERY_FOR_UPKEEP, "changes",
                  json_pack("{sI}", "revision", (json_int_t)c->revision), on_changes,
                  reading_new((reading){c, done, .data = data}));
}

void records_keep_up(cluster *c, int64_t latest_revision)
{
    cluster_flush(c);
    if (latest_revision > c->revision)
        cluster_catch_up(c, NULL, NULL);
}

static json_t *by_id(const json_t *rows)
{
    json_t *records = rows ? json_object() : NULL;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        json_object_set(records, json_get_string(row, "id"), json_object_get(row, "record"));
    }
    return records;
}

static json_t *range_of(const cluster *c, const char *kind, const char *first, const char *end)
{
    AUTO_FREE char *own_kind = stored_kind(c, kind);
    return json_pack("{ss ss ss*}", "kind", own_kind, "first", first, "end", end);
}

/* Only a seat's id has a slash. */
static json_t *load(void *data, const char *kind, error *err)
{
    AUTO_JSON json_t *rows =
        has_home(kind) ? queries_run_now(data, "own", NULL, err)
                       : queries_run_now(data, "read", range_of(data, kind, "", NULL), err);
    json_t *records = by_id(rows);
    const char *id;
    json_t *record;
    void *place;
    json_object_foreach_safe (records, place, id, record) {
        if (has_home(kind) && !strchr(id, '/') != (strcmp(kind, KIND_SANDBOX) == 0))
            json_object_del(records, id);
    }
    return records;
}

static void on_range(void *data, json_t *rows, const error *err)
{
    AUTO_FREE reading *asked = data;
    AUTO_JSON json_t *records = by_id(rows);
    asked->on_read(asked->data, records, err);
}

static void read_range(void *data, const char *kind, const char *first, const char *end,
                       void (*done)(void *data, json_t *records, const error *err), void *done_data)
{
    cluster *c = data;
    cluster_flush(c);
    cluster_query(c, QUERY_FOR_REQUEST, "read", range_of(c, kind, first, end), on_range,
                  reading_new((reading){c, .on_read = done, .data = done_data}));
}

static void watch(void *data, const char *kind, store_changed on_change, void *watcher_data)
{
    struct records *r = ((cluster *)data)->records;
    watcher *w = xalloc(sizeof *w);
    *w = (watcher){r->watchers, kind, on_change, watcher_data};
    r->watchers = w;
}

void records_start(cluster *c)
{
    static const store_remote remote = {load, write_record, read_range, watch};
    struct records *r = c->records = xalloc(sizeof *r);
    r->store = store_open_remote(&remote, c);
    batch_init(&r->next);
    batch_init(&r->sent);
    r->audit = audit_backlog_new();
    id_random_hex(r->writer, sizeof r->writer);
    r->overtaken = json_object();
    r->next_basis = INT64_MAX;
    STAILQ_INIT(&r->catching_up);
}

store *cluster_store(const cluster *c)
{
    return c->records->store;
}
