/* Charges what sandboxes use to their teams (teams/ledger.h), and copies the connections that they
 * were refused to the audit record.
 *
 * A sandbox's counters run from the start of its processes. How far they have been charged is
 * stored together with the charge, so a new server catches up, and counts nothing twice. */
#pragma once

#include "server/sandboxes/operation.h"

/* Call it once the stored sandboxes are in the registry. */
MUST_CHECK bool meter_load(registry *r, error *err);

/* Reads every sandbox's counters, and measures every team's disk, now and then. */
void meter_start(registry *r);

/* Its processes have just started. */
void meter_restart(sandbox *s);
/* For the supervisor's first word. One that was saved and loaded has counted cells already. */
void meter_note_watch(sandbox *s, const json_t *report);

/* Call it just before the sandbox starts or stops running. */
void meter_charge_time(sandbox *s);

/* Reads its counters, if it has processes. done always succeeds, with its network's report. */
void meter_read(sandbox *s, sandbox_done done, void *data);
/* The same as an operation step, for before its processes end. */
void meter_read_step(operation *op);

void meter_measure_disk_soon(scope *sc);
