#include "server/sandboxes/meter.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/worker.h"
#include "protocol/supervisor.h"

#include <inttypes.h>
#include <sys/param.h>

#define RECORD_KIND "meter"

enum {
    FORMAT_VERSION = 1,
    ANSWER_TIMEOUT_MS = 1000,
    HOUR_MS = LEDGER_HOUR_S * 1000,
    AWAITING_WATCH = -1,
};

static void save_marks(const sandbox *s)
{
    const meter_marks *m = &s->marks;
    AUTO_JSON json_t *record =
        s->state == SANDBOX_KILLED
            ? NULL
            : json_pack("{si sI sI sI sI sI}", "version", FORMAT_VERSION, "until_ms",
                        (json_int_t)m->until_ms, "cpu_us", (json_int_t)m->cpu_us, "cells",
                        (json_int_t)m->cells, "bytes_out", (json_int_t)m->bytes_out, "refusals",
                        (json_int_t)m->refusals);
    store_write(s->registry->store, RECORD_KIND, s->id, record, STORE_WRITTEN, NULL, NULL);
}

bool meter_load(registry *r, error *err)
{
    AUTO_JSON json_t *records = store_load_versioned(r->store, RECORD_KIND, FORMAT_VERSION, err);
    for (sandbox *s = NULL; (s = registry_next(r, s));) {
        const json_t *record = json_object_get(records, s->id);
        s->marks = (meter_marks){
            .until_ms =
                MAX(json_get_integer(record, "until_ms", clock_epoch_ms()), s->state_since_ms),
            .cpu_us = json_get_integer(record, "cpu_us", 0),
            .cells = json_get_integer(record, "cells", 0),
            .bytes_out = json_get_integer(record, "bytes_out", 0),
            .refusals = json_get_integer(record, "refusals", 0),
        };
        json_object_del(records, s->id);
    }
    const char *id;
    json_t *stray;
    json_object_foreach (records, id, stray)
        store_write(r->store, RECORD_KIND, id, NULL, STORE_WRITTEN, NULL, NULL);
    return records != NULL;
}

void meter_restart(sandbox *s)
{
    s->marks = (meter_marks){.until_ms = clock_epoch_ms(),
                             .cells = AWAITING_WATCH,
                             .start_count = s->marks.start_count + 1};
}

void meter_note_watch(sandbox *s, const json_t *report)
{
    if (s->marks.cells != AWAITING_WATCH)
        return;
    s->marks.cells = MAX(json_get_integer(report, "cells", 0), 0);
    save_marks(s);
}

void meter_charge_time(sandbox *s)
{
    int64_t now_ms = clock_epoch_ms();
    int64_t from_ms = TAKE_VALUE(s->marks.until_ms, now_ms);
    if (s->state != SANDBOX_RUNNING || !s->watch || from_ms == 0)
        return;
    store_begin(s->registry->store);
    for (int64_t ms; from_ms < now_ms; from_ms += ms) {
        ms = MIN(now_ms - from_ms, HOUR_MS - from_ms % HOUR_MS);
        ledger_amount amount = {
            {[LEDGER_SANDBOX_MS] = ms, [LEDGER_MEMORY_MB_MS] = ms * s->settings.limits.memory_mb}};
        ledger_add(s->registry->ledger, s->owner->team, from_ms, &amount);
    }
    save_marks(s);
    store_commit(s->registry->store);
}

typedef struct {
    sandbox *sandbox;
    uint64_t start_count;
    unsigned awaited;
    isolation_usage used;
    json_t *network;
    int64_t cells;
    sandbox_done done;
    void *data;
} reading;

/* A counter that could not be read is 0, and moves nothing. */
static int64_t advance(int64_t *mark, int64_t counter)
{
    return *mark >= 0 && counter > *mark ? counter - TAKE_VALUE(*mark, counter) : 0;
}

static void audit_refusals(sandbox *s, const json_t *report)
{
    const json_t *refusals = json_object_get(report, "refusals");
    for (size_t i = 0; i < json_array_size(refusals); i++) {
        const json_t *refusal = json_array_get(refusals, i);
        int64_t count = advance(&s->marks.refusals, json_get_integer(refusal, "number", 0));
        if (count == 0)
            continue;
        if (count > 1) {
            AUTO_FREE char *gap = xasprintf("%" PRId64 " came too fast to be listed", count - 1);
            sandbox_audit(s, "connections refused", gap);
        }
        char time[CLOCK_TEXT_SIZE];
        AUTO_FREE char *detail = xasprintf(
            "%s %s port %" PRId64 " at %s: %s", json_get_string(refusal, "protocol") ?: "",
            json_get_string(refusal, "host") ?: "", json_get_integer(refusal, "port", 0),
            clock_format_us(json_get_integer(refusal, "time_us", 0), time),
            json_get_string(refusal, "reason") ?: "");
        sandbox_audit(s, "connection refused", detail);
    }
}

static void charge(sandbox *s, const reading *r)
{
    store_begin(s->registry->store);
    meter_charge_time(s);
    meter_marks *m = &s->marks;
    meter_marks before = *m;
    ledger_amount amount = {{
        [LEDGER_CPU_US] = advance(&m->cpu_us, r->used.cpu_ns / 1000),
        [LEDGER_CELLS] = advance(&m->cells, r->cells),
        [LEDGER_BYTES_OUT] = advance(&m->bytes_out, json_get_integer(r->network, "sent_bytes", 0)),
    }};
    audit_refusals(s, r->network);
    ledger_add(s->registry->ledger, s->owner->team, clock_epoch_ms(), &amount);
    if (s->state == SANDBOX_KILLED || memcmp(&before, m, sizeof before) != 0)
        save_marks(s);
    store_commit(s->registry->store);
}

static void count_answer(void *data, const error *err)
{
    (void)err;
    reading *r = data;
    if (--r->awaited > 0)
        return;
    if (r->start_count == r->sandbox->marks.start_count)
        charge(r->sandbox, r);
    AUTO_JSON json_t *nothing = json_object();
    r->done(r->data, r->network ?: nothing, NULL);
    json_decref(r->network);
    sandbox_unref(r->sandbox);
    free(r);
}

static void on_activity(void *data, json_t *result, const error *err)
{
    ((reading *)data)->cells = json_get_integer(result, "cells", 0);
    count_answer(data, err);
}

static bool measure_on_worker(void *data, error *err)
{
    reading *r = data;
    const sandbox *s = r->sandbox;
    r->network = isolation_network_report(sandbox_isolation(s), s->dir, NULL);
    return isolation_measure(sandbox_isolation(s), s->dir, &r->used, err);
}

void meter_read(sandbox *s, sandbox_done done, void *data)
{
    reading *r = xalloc(sizeof *r);
    *r = (reading){sandbox_ref(s), s->marks.start_count, .awaited = 1, .done = done, .data = data};
    if (s->watch) {
        r->awaited += 2;
        worker_run(s->registry->loop, measure_on_worker, count_answer, r);
        AUTO_JSON json_t *request = json_pack("{ss}", "op", OP_ACTIVITY);
        sandbox_call(s, SANDBOX_SUPERVISOR, request, ANSWER_TIMEOUT_MS, on_activity, r);
    }
    count_answer(r, NULL);
}

static void settle(void *op, json_t *result, const error *err)
{
    (void)result;
    operation_settle(op, err);
}

void meter_read_step(operation *op)
{
    meter_read(op->sandbox, settle, operation_await(op));
}
