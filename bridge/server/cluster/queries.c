#include "base/alloc.h"
#include "base/log.h"
#include "server/cluster/private.h"

enum { TIMEOUT_MS = 10 * 1000, START_TIMEOUT_MS = 30 * 1000, MAX_WAITING = 10000 };

typedef struct query {
    STAILQ_ENTRY(query) link;
    query_cause cause;
    const char *statement;
    json_t *argument;
    bool follows_its_writes;
    cluster_answered done;
    void *data;
} query;

struct query_queue {
    query_line line;
    STAILQ_HEAD(query_list, query) waiting;
    size_t waiting_count;
    struct query_list refused;
    uv_timer_t turn;
    bool is_failing;
};

static json_t *request_for(cluster *c, const char *statement, json_t *argument, int64_t timeout_ms)
{
    json_t *whole = json_pack("{ss sI sI}", "node", c->node_id, "epoch", (json_int_t)c->epoch,
                              "serial", (json_int_t)++c->serial);
    json_object_update_new(whole, argument);
    return json_pack("{ss ss so sI}", "op", CLUSTER_QUERY, "statement", statement, "argument",
                     whole, "timeout_ms", (json_int_t)timeout_ms);
}

json_t *queries_run_now(cluster *c, const char *statement, json_t *argument, error *err)
{
    AUTO_FD int channel = cluster_connect(c, err);
    AUTO_JSON json_t *rows = json_array();
    AUTO_FRAME frame f = {0};
    c->counts.upkeep_queries++;
    if (!cluster_channel_send(channel, request_for(c, statement, argument, START_TIMEOUT_MS), -1,
                              err))
        return NULL;
    while (frame_receive(channel, CLUSTER_MAX_FRAME_BYTES, &f, err)) {
        if (f.kind == FRAME_END)
            return TAKE(rows);
        if (json_array_append_new(rows, frame_json(&f, err)) != 0)
            return NULL;
    }
    return NULL;
}

static void on_frame(void *owner, frame *f)
{
    query_line *line = owner;
    error err = {0};
    AUTO_JSON json_t *value = frame_json(f, &err);
    if (f->kind == FRAME_JSON) {
        if (json_array_append(line->rows, value) != 0)
            log_error("row_not_read", "cause", err.message);
        return;
    }
    AUTO_JSON json_t *rows = TAKE(line->rows);
    TAKE(line->done)(line->data, value ? rows : NULL, value ? NULL : &err);
}

/* Without it a node can do nothing. A new server takes over from this one. */
static void on_helper_lost(void *owner, const error *why)
{
    (void)owner;
    log_error("cluster_program_lost", "cause", why->message);
    _exit(EXIT_FAILURE);
}

bool query_line_open(cluster *c, query_line *line, error *err)
{
    static const peer_handlers handlers = {on_frame, .on_close = on_helper_lost,
                                           .max_frame_len = CLUSTER_MAX_FRAME_BYTES};
    int channel = cluster_connect(c, err);
    line->helper = channel < 0 ? NULL : peer_new(c->loop, channel, &handlers, line);
    return channel >= 0;
}

void query_line_send(cluster *c, query_line *line, const char *statement, json_t *argument,
                     int64_t timeout_ms, cluster_answered done, void *data)
{
    AUTO_JSON json_t *request = request_for(c, statement, argument, timeout_ms);
    *line = (query_line){line->helper, json_array(), done, data};
    peer_send_json(line->helper, FRAME_JSON, request);
}

static query *take_first(struct query_list *list)
{
    query *q = STAILQ_FIRST(list);
    if (q)
        STAILQ_REMOVE_HEAD(list, link);
    return q;
}

static void fail_all(struct query_list *list, const error *err)
{
    struct query_list failed = STAILQ_HEAD_INITIALIZER(failed);
    STAILQ_CONCAT(&failed, list);
    for (query *q; (q = take_first(&failed)); free(q)) {
        json_decref(q->argument);
        q->done(q->data, NULL, err);
    }
}

/* Those that wait would each take as long to fail, and would pass the writes that failed. */
static void note_outcome(cluster *c, const error *err)
{
    struct query_queue *queue = c->queries;
    bool is_outage = err && err->code == ERR_OUTAGE;
    if (!TAKE_VALUE(queue->is_failing, is_outage) && err)
        log_error("query_failed", "cause", err->message);
    queries_schedule(c);
    if (!is_outage)
        return;
    queue->waiting_count = 0;
    fail_all(&queue->waiting, err);
}

static void on_written(void *data, json_t *rows, const error *err)
{
    records_finish_batch(data, rows, err);
    note_outcome(data, err);
}

static void on_answered(void *data, json_t *rows, const error *err)
{
    cluster *c = data;
    AUTO_FREE query *q = take_first(&c->queries->waiting);
    c->queries->waiting_count--;
    note_outcome(c, err);
    q->done(q->data, rows, err);
}

static void run(cluster *c, query_cause cause, const char *statement, json_t *argument,
                cluster_answered done)
{
    ++*(cause == QUERY_FOR_REQUEST ? &c->counts.request_queries : &c->counts.upkeep_queries);
    query_line_send(c, &c->queries->line, statement, argument, TIMEOUT_MS, done, c);
}

/* A batch is made only as it is sent, so all that was written meanwhile shares it. */
static void take_turn(uv_timer_t *timer)
{
    static const error overload = {ERR_OUTAGE, "the database is too slow; try again shortly"};
    cluster *c = timer->data;
    struct query_queue *queue = c->queries;
    fail_all(&queue->refused, &overload);
    if (queue->line.done)
        return;
    query *q = STAILQ_FIRST(&queue->waiting);
    query_cause cause;
    json_t *batch = q && q->follows_its_writes ? NULL : records_take_batch(c, q != NULL, &cause);
    if (batch) {
        STAILQ_FOREACH (q, &queue->waiting, link)
            q->follows_its_writes = !records_batch_is_partial(c);
        run(c, cause, "write", batch, on_written);
    } else if (q) {
        run(c, q->cause, q->statement, TAKE(q->argument), on_answered);
    }
}

void queries_schedule(cluster *c)
{
    uv_timer_start(&c->queries->turn, take_turn, 0, 0);
}

void cluster_query(cluster *c, query_cause cause, const char *statement, json_t *argument,
                   cluster_answered done, void *data)
{
    struct query_queue *queue = c->queries;
    query *q = xalloc(sizeof *q);
    *q = (query){.cause = cause, statement, argument, .done = done, .data = data};
    bool has_room = queue->waiting_count < MAX_WAITING;
    queue->waiting_count += has_room;
    STAILQ_INSERT_TAIL(has_room ? &queue->waiting : &queue->refused, q, link);
    queries_schedule(c);
}

bool queries_start(cluster *c, error *err)
{
    struct query_queue *queue = c->queries = xalloc(sizeof *queue);
    STAILQ_INIT(&queue->waiting);
    STAILQ_INIT(&queue->refused);
    uv_timer_init(c->loop, &queue->turn);
    queue->turn.data = c;
    return query_line_open(c, &queue->line, err);
}
