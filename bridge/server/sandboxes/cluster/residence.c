#include "server/sandboxes/cluster/residence.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "server/cluster/members.h"
#include "server/sandboxes/cluster/claims.h"
#include "server/sandboxes/cluster/stay.h"
#include "server/sandboxes/hibernation.h"
#include "server/sandboxes/record.h"
#include "server/sandboxes/supervision.h"

#include <sys/param.h>

enum { GATHERED_AT_ONCE = 1000, RETRY_MS = 5000 };

typedef struct {
    registry *registry;
    residence_found on_found;
    void (*on_each)(void *data, const sandbox *s);
    store_done done;
    void *data;
} question;

static question *question_new(question details)
{
    return memcpy(xalloc(sizeof details), &details, sizeof details);
}

static void on_found(void *data, json_t *rows, const error *err)
{
    AUTO_FREE question *q = data;
    const json_t *row = json_array_get(rows, 0);
    if (json_get_string(row, "address"))
        cluster_note_node(cluster_of(q->registry), json_get_string(row, "node"),
                          json_get_string(row, "address"));
    q->on_found(q->data, json_get_string(row, "id"), json_get_string(row, "node"), err);
}

void residence_find(registry *r, json_t *wanted, residence_found done, void *data)
{
    if (!json_object_get(wanted, "claims"))
        json_object_set_new(wanted, "claims",
                            json_boolean(cluster_phase(cluster_of(r)) == NODE_SERVING));
    claims_run(r, QUERY_FOR_REQUEST, "find", wanted, on_found,
               question_new((question){r, done, .data = data}));
}

json_t *residence_by_id(const char *id)
{
    return json_pack("{ss sb}", "id", id, "is_seat", strchr(id, '/') != NULL);
}

json_t *residence_order_key(const scope *owner, const char *idempotency_key)
{
    AUTO_JSON json_t *name = json_string(team_name(owner->team));
    return stay_label("order", idempotency_key, name);
}

json_t *residence_by_order(const scope *owner, const char *idempotency_key)
{
    return json_pack("{so}", "order_key", residence_order_key(owner, idempotency_key));
}

json_t *residence_by_context(const char *context_id)
{
    return json_pack("{so}", "label", stay_label("context", context_id, NULL));
}

bool residence_is_departing(const registry *r, const char *id)
{
    return json_object_get(r->node->departing, id) != NULL;
}

bool residence_is_leaving(const sandbox *s)
{
    return s->stay->is_leaving;
}

bool residence_is_away(const sandbox *s)
{
    return s->stay->is_away;
}

void residence_note_use(sandbox *s)
{
    s->stay->used_ms = clock_monotonic_ms();
}

void residence_fetch(sandbox *s, sandbox_done done, void *data)
{
    static const operation_plan plan = {.steps = {stay_fetch}};
    operation_start(s, &plan, (operation_input){0}, done, data);
}

typedef struct {
    sandbox *sandbox;
    sandbox_done done;
    void *data;
} departure;

/* Processes that could not be saved would be lost with the node in any case. */
static void stop_if_unsaved(operation *op)
{
    if (op->sandbox->watch)
        supervision_stop(op);
}

static void note_sleep_if_paused(operation *op)
{
    if (op->sandbox->state == SANDBOX_PAUSED)
        supervision_note_sleep(op);
}

/* If this write fails it is made again, so the sandbox has gone either way. */
static void on_released(void *data, const error *err)
{
    (void)err;
    operation *op = data;
    sandbox *s = op->sandbox;
    log_info("sandbox_left", "sandbox", s->id);
    stay_discard(s);
    operation_settle(op, NULL);
}

static void release(operation *op)
{
    op->sandbox->stay->releases = true;
    op->sandbox->stay->store_count++;
    stay_save(op->sandbox, on_released, operation_await(op));
    op->sandbox->stay->has_moved = true;
}

static void on_left(void *data, json_t *result, const error *err)
{
    AUTO_FREE departure *d = data;
    sandbox *s = d->sandbox;
    s->stay->is_leaving = false;
    if (err && s->state != SANDBOX_KILLED) {
        log_warning("sandbox_not_moved", "sandbox", s->id, "cause", err->message);
        s->stay->retry_ms = clock_monotonic_ms() + RETRY_MS;
    }
    if (d->done)
        d->done(d->data, result, err);
}

static void hand_over(void *data, json_t *result, const error *err)
{
    static const operation_plan plan = {
        .steps = {stop_if_unsaved, supervision_clear, note_sleep_if_paused, stay_store, release},
        .needs_no_files = true};
    (void)result;
    departure *d = data;
    if (err && d->sandbox->state != SANDBOX_KILLED)
        log_warning("moved_without_saving", "sandbox", d->sandbox->id, "cause", err->message);
    operation_start(d->sandbox, &plan, (operation_input){0}, on_left, d);
}

void residence_leave(sandbox *s, sandbox_done done, void *data)
{
    departure *d = xalloc(sizeof *d);
    *d = (departure){s, done, data};
    s->stay->is_leaving = true;
    hibernation_for_move(s, hand_over, d);
}

bool residence_is_empty(const registry *r)
{
    return !registry_next(r, NULL) && json_object_size(r->node->departing) == 0 &&
           !r->node->is_claiming && !r->node->is_unsure;
}

int64_t residence_oldest_copy_ms(const registry *r)
{
    int64_t oldest_ms = 0;
    for (const sandbox *s = NULL; (s = registry_next(r, s));)
        oldest_ms = MAX(oldest_ms, stay_lag_ms(s));
    return oldest_ms;
}

static void on_gathered(void *data, json_t *rows, const error *err)
{
    (void)rows;
    AUTO_FREE question *q = data;
    q->done(q->data, err);
}

void residence_gather(const scope *sc, int64_t asleep_before_ms, store_done done, void *data)
{
    json_t *argument = json_pack("{si sI ss*}", "limit", GATHERED_AT_ONCE, "asleep_before_ms",
                                 (json_int_t)asleep_before_ms, "team", team_stored_name(sc->team));
    claims_run(sc->registry, QUERY_FOR_REQUEST, "claim", argument, on_gathered,
               question_new((question){.done = done, .data = data}));
}

static void on_listed(void *data, json_t *rows, const error *err)
{
    AUTO_FREE question *q = data;
    error failure;
    for (size_t i = 0; !err && i < json_array_size(rows); i++) {
        const char *id = json_get_string(json_array_get(rows, i), "id");
        json_t *record = json_object_get(json_array_get(rows, i), "record");
        stay_localise(q->registry, record);
        sandbox *s = record_to_sandbox(q->registry, id, record, &failure);
        if (s)
            q->on_each(q->data, s);
        else
            err = &failure;
        sandbox_unref(s);
    }
    q->done(q->data, err);
}

void residence_list(const scope *sc, const residence_filter *filter,
                    void (*on_each)(void *data, const sandbox *s), store_done done, void *data)
{
    json_t *states = json_array();
    for (sandbox_state state = SANDBOX_RUNNING; state < SANDBOX_KILLED; state++) {
        if (filter->states & 1U << state)
            json_array_append_new(states, json_integer(state));
    }
    json_t *labels =
        json_pack("[o*]", filter->origin ? stay_label("origin", filter->origin, NULL) : NULL);
    const char *key;
    json_t *value;
    json_object_foreach (filter->metadata, key, value)
        json_array_append_new(labels, stay_label("metadata", key, value));
    json_t *argument = json_pack(
        "{ss* so so sI sI sb sI}", "team", team_stored_name(sc->team), "states", states, "labels",
        labels, "first_us", (json_int_t)filter->first_us, "last_us", (json_int_t)filter->last_us,
        "ascending", filter->ascending, "limit", (json_int_t)filter->limit);
    cluster_query(cluster_of(sc->registry), QUERY_FOR_REQUEST, "list", argument, on_listed,
                  question_new((question){sc->registry, .on_each = on_each, done, data}));
}
