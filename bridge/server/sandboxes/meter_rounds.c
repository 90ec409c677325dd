/* When the meters are read: by a timer, and before a report. */
#include "base/alloc.h"
#include "base/clock.h"
#include "server/sandboxes/batch.h"
#include "server/sandboxes/disk.h"
#include "server/sandboxes/meter.h"
#include "server/sandboxes/snapshot.h"
#include "server/sandboxes/volume.h"

enum {
    ROUND_MS = 10 * 1000,
    ROUNDS_PER_OPERATOR_ROUND = 60,
    ROUNDS_PER_DISK_ROUND = 60,
    READ_AT_ONCE = 4,
    DISK_REST_MS = 1000,
};

typedef struct {
    scope *scope;
    store_done done; /* optional */
    void *data;
} waiter;

static waiter *waiter_new(scope *sc, store_done done, void *data)
{
    waiter *w = xalloc(sizeof *w);
    *w = (waiter){sc, done, data};
    return w;
}

static void on_disk_measured(void *data, json_t *rows, const error *err)
{
    AUTO_FREE waiter *w = data;
    scope *sc = w->scope;
    sc->next_disk_measurement_ms = clock_monotonic_ms() + DISK_REST_MS;
    if (!err) {
        sc->measured_disk_bytes = 0;
        for (size_t i = 0; i < json_array_size(rows); i++)
            sc->measured_disk_bytes += json_get_integer(json_array_get(rows, i), "bytes", 0);
        ledger_add(sc->registry->ledger, sc->team, clock_epoch_ms(),
                   &(ledger_amount){{[LEDGER_DISK_BYTES] = sc->measured_disk_bytes}});
    }
    if (w->done)
        w->done(w->data, err);
}

void scope_measure_disk(scope *sc, store_done done, void *data)
{
    AUTO_JSON json_t *rows = json_array();
    for (const sandbox *s = NULL; (s = scope_next_own(sc, s));)
        json_array_append_new(rows, json_pack("{ss}", "dir", s->dir));
    for (const snapshot *snap = NULL; (snap = snapshot_next(sc, snap));) {
        if (snapshot_owner(snap) == sc)
            json_array_append_new(rows, json_pack("{ss}", "dir", snapshot_dir(snap)));
    }
    for (const volume *v = NULL; (v = volume_next(sc, v));) {
        if (volume_owner(v) == sc)
            json_array_append_new(rows, json_pack("{ss}", "dir", volume_dir(v)));
    }
    sc->next_disk_measurement_ms = INT64_MAX;
    if (json_array_size(rows) > 0)
        disk_measure(sc, rows, on_disk_measured, waiter_new(sc, done, data));
    else
        on_disk_measured(waiter_new(sc, done, data), rows, NULL);
}

void meter_measure_disk_soon(scope *sc)
{
    if (clock_monotonic_ms() >= sc->next_disk_measurement_ms)
        scope_measure_disk(sc, NULL, NULL);
}

static void on_read(void *data, const batch *finished)
{
    (void)finished;
    AUTO_FREE waiter *w = data;
    w->done(w->data, NULL);
}

void scope_read_meters(scope *sc, const char *only_id, store_done done, void *data)
{
    batch *b = batch_new(READ_AT_ONCE);
    for (sandbox *s = NULL; (s = scope_next(sc, s));) {
        if (s->watch && (!only_id || strcmp(s->id, only_id) == 0))
            batch_add(b, s);
    }
    batch_run(b, meter_read, on_read, waiter_new(sc, done, data));
}

static void begin_round(uv_timer_t *timer);

static void rest(registry *r)
{
    uv_timer_start(&r->meter_timer, begin_round, ROUND_MS, 0);
}

/* One team after another, so that only one worker is held. */
static void measure_next_disk(void *data, const error *err)
{
    (void)err;
    const scope *previous = data;
    registry *r = previous->registry;
    team *t = team_next(r->teams, previous->team);
    if (t)
        scope_measure_disk(registry_scope(r, t), measure_next_disk, registry_scope(r, t));
    else
        rest(r);
}

static void end_round(void *data, const batch *finished)
{
    (void)finished;
    registry *r = data;
    if (r->meter_rounds++ % ROUNDS_PER_DISK_ROUND == 0)
        measure_next_disk(registry_owner_of(r, NULL, NULL), NULL);
    else
        rest(r);
}

/* Nobody bills the operator, whose idle sandboxes should cost next to nothing. But a report holds
 * only the last few refusals, so one that has had any is read as often as a team's. */
static bool is_due(const sandbox *s, uint64_t round)
{
    return !team_is_operator(s->owner->team) || s->marks.refusals > 0 ||
           (round + 1) % ROUNDS_PER_OPERATOR_ROUND == 0;
}

static void begin_round(uv_timer_t *timer)
{
    registry *r = timer->data;
    batch *b = batch_new(READ_AT_ONCE);
    for (sandbox *s = NULL; (s = registry_next(r, s));) {
        bool has_run = s->state == SANDBOX_RUNNING || s->marks.until_ms <= s->state_since_ms;
        if (s->watch && has_run && is_due(s, r->meter_rounds))
            batch_add(b, s);
    }
    batch_run(b, meter_read, end_round, r);
}

void meter_start(registry *r)
{
    uv_timer_init(r->loop, &r->meter_timer);
    r->meter_timer.data = r;
    rest(r);
}
