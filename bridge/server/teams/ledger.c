#include "server/teams/ledger.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/id.h"

#include <inttypes.h>
#include <sys/param.h>

#define RECORD_KIND "usage"

enum { FORMAT_VERSION = 1, RUN_ID_SIZE = 13 };

static const char *const names[LEDGER_FIGURE_COUNT] = {
    [LEDGER_SANDBOX_MS] = "sandbox_ms",
    [LEDGER_CPU_US] = "cpu_us",
    [LEDGER_MEMORY_MB_MS] = "memory_mb_ms",
    [LEDGER_BYTES_OUT] = "bytes_out",
    [LEDGER_CELLS] = "cells",
    [LEDGER_DISK_BYTES] = "disk_bytes",
};

struct ledger {
    store *store;
    /* The records that can still be added to, by id. They are let go of every hour, and a new run
     * id then keeps them from being overwritten. */
    json_t *open;
    char run_id[RUN_ID_SIZE];
    int64_t run_hour;
};

ledger *ledger_new(store *s)
{
    ledger *l = xalloc(sizeof *l);
    *l = (ledger){s, json_object(), .run_hour = -1};
    return l;
}

void ledger_combine(ledger_amount *total, const ledger_amount *more)
{
    for (ledger_figure f = 0; f < LEDGER_FIGURE_COUNT; f++) {
        int64_t *sum = &total->figures[f];
        if (f == LEDGER_DISK_BYTES)
            *sum = MAX(*sum, more->figures[f]);
        else if (__builtin_add_overflow(*sum, more->figures[f], sum))
            *sum = INT64_MAX;
    }
}

static ledger_amount amount_of(const json_t *record)
{
    ledger_amount amount;
    for (ledger_figure f = 0; f < LEDGER_FIGURE_COUNT; f++)
        amount.figures[f] = json_get_integer(record, names[f], 0);
    return amount;
}

static char *id_of(const team *t, int64_t epoch_s, const char *run_id)
{
    return xasprintf("%s/%012" PRId64 "/%s", team_name(t), epoch_s, run_id);
}

void ledger_add(ledger *l, const team *t, int64_t epoch_ms, const ledger_amount *amount)
{
    int64_t this_hour = clock_epoch_ms() / 1000 / LEDGER_HOUR_S;
    if (TAKE_VALUE(l->run_hour, this_hour) != this_hour) {
        json_object_clear(l->open);
        id_random_hex(l->run_id, sizeof l->run_id);
    }
    int64_t hour_s = epoch_ms / 1000 / LEDGER_HOUR_S * LEDGER_HOUR_S;
    AUTO_FREE char *id = id_of(t, hour_s, l->run_id);
    ledger_amount before = amount_of(json_object_get(l->open, id));
    ledger_amount total = before;
    ledger_combine(&total, amount);
    if (memcmp(&total, &before, sizeof total) == 0)
        return;
    json_t *record = json_pack("{si sI}", "version", FORMAT_VERSION, "hour_s", (json_int_t)hour_s);
    for (ledger_figure f = 0; f < LEDGER_FIGURE_COUNT; f++)
        json_object_set_new(record, names[f], json_integer(total.figures[f]));
    json_object_set_new(l->open, id, record);
    store_write(l->store, RECORD_KIND, id, record, STORE_WRITTEN, NULL, NULL);
}

typedef struct {
    void (*on_hour)(void *data, int64_t hour_s, const ledger_amount *amount);
    store_done done;
    void *data;
} reading;

static void on_read(void *data, json_t *records, const error *err)
{
    AUTO_FREE reading *r = data;
    const char *id;
    json_t *record;
    json_object_foreach (records, id, record) {
        ledger_amount amount = amount_of(record);
        r->on_hour(r->data, json_get_integer(record, "hour_s", 0), &amount);
    }
    r->done(r->data, err);
}

void ledger_read(ledger *l, const team *t, int64_t start_s, int64_t end_s,
                 void (*on_hour)(void *data, int64_t hour_s, const ledger_amount *amount),
                 store_done done, void *data)
{
    reading *r = xalloc(sizeof *r);
    *r = (reading){on_hour, done, data};
    AUTO_FREE char *first = id_of(t, start_s, "");
    AUTO_FREE char *end = id_of(t, end_s, "");
    store_read_range(l->store, RECORD_KIND, first, end, on_read, r);
}

void ledger_export(ledger *l, const team *t,
                   void (*done)(void *data, json_t *records, const error *err), void *data)
{
    AUTO_FREE char *first = id_of(t, 0, "");
    AUTO_FREE char *end = id_of(t, INT64_MAX, "");
    store_read_range(l->store, RECORD_KIND, first, end, done, data);
}

typedef struct {
    ledger *ledger;
    json_t *records;
    size_t awaited;
    error failure;
    store_done done;
    void *data;
} importing;

static void settle_import(void *data, const error *err)
{
    importing *i = data;
    if (err)
        i->failure = *err;
    if (--i->awaited > 0)
        return;
    i->done(i->data, i->failure.code == ERR_NONE ? NULL : &i->failure);
    free(i);
}

static void write_missing(void *data, json_t *present, const error *err)
{
    importing *i = data;
    const char *id;
    json_t *record;
    json_object_foreach (err ? NULL : i->records, id, record) {
        if (json_object_get(present, id))
            continue;
        i->awaited++;
        store_write(i->ledger->store, RECORD_KIND, id, record, STORE_SYNCED, settle_import, i);
    }
    settle_import(i, err);
}

void ledger_import(ledger *l, const team *t, json_t *records, store_done done, void *data)
{
    const char *id;
    json_t *record;
    json_object_foreach (records, id, record) {
        AUTO_FREE char *start = id_of(t, json_get_integer(record, "hour_s", 0), "");
        if (json_get_integer(record, "version", 0) != FORMAT_VERSION ||
            !span_starts_with(span_of(id), start)) {
            done(data,
                 &(error){ERR_INVALID, "usage is damaged, another team's, or of a later version"});
            return;
        }
    }
    importing *i = xalloc(sizeof *i);
    *i = (importing){l, records, 1, .done = done, .data = data};
    ledger_export(l, t, write_missing, i);
}
