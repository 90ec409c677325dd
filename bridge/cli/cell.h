/* Running one cell through the bridge, and following its events to the end. */
#pragma once

#include "base/id.h"
#include "cli/client.h"

typedef struct {
    client *bridge;
    const json_t *sandbox;
    const char *language;   /* NULL for Python */
    const char *context_id; /* NULL for the language's default context */
    int64_t timeout_ms;     /* 0 for none */
    bool skips_table_data;
    /* Gets each event, as its line of JSON, once and in order. */
    bool (*on_event)(void *data, span event, error *err);
    void *data;
} cell_runner;

typedef struct {
    char execution_id[ID_UUID_SIZE];
    char context_id[ID_UUID_SIZE];
    bool succeeded;
} cell_outcome;

/* True once the cell has ended, well or not. It rides out a restart of the bridge, and gives up
 * when an interrupt is pending (interrupt.h). */
MUST_CHECK bool cell_run(const cell_runner *runner, span code, cell_outcome *outcome, error *err);
