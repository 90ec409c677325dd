/* What each team has used, by the hour, in the store.
 *
 * A server adds only to records that it began itself, and a report sums them, so nothing has to be
 * read before it is written. */
#pragma once

#include "server/teams/team.h"

enum { LEDGER_HOUR_S = 3600 };

typedef enum {
    LEDGER_SANDBOX_MS,
    LEDGER_CPU_US,
    LEDGER_MEMORY_MB_MS,
    LEDGER_BYTES_OUT,
    LEDGER_CELLS,
    LEDGER_DISK_BYTES, /* the most that was seen, where the others are sums */
    LEDGER_FIGURE_COUNT,
} ledger_figure;

typedef struct {
    int64_t figures[LEDGER_FIGURE_COUNT];
} ledger_amount;

void ledger_combine(ledger_amount *total, const ledger_amount *more);

typedef struct ledger ledger;

/* It lasts until the process exits. */
ledger *ledger_new(store *s);

/* Adds to the hour that holds that time, and starts to store it. */
void ledger_add(ledger *l, const team *t, int64_t epoch_ms, const ledger_amount *amount);

/* Calls on_hour for each record of the hours that begin from start_s to before end_s, in order of
 * time, and then done. An hour may have several. It sees all that was added before. */
void ledger_read(ledger *l, const team *t, int64_t start_s, int64_t end_s,
                 void (*on_hour)(void *data, int64_t hour_s, const ledger_amount *amount),
                 store_done done, void *data);

/* All of the team's records, as an object by id, for a backup. */
void ledger_export(ledger *l, const team *t,
                   void (*done)(void *data, json_t *records, const error *err), void *data);

/* Adds those of them that the store lacks. `records` is borrowed until done, which may fire before
 * this returns. */
void ledger_import(ledger *l, const team *t, json_t *records, store_done done, void *data);
