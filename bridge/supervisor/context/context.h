/* A context: one kernel at a time, the queue of cells that wait for it, and its checkpoint.
 *
 * The kernel starts on first use and is replaced when it dies. No cell runs on rebuilt
 * variables before a caller has asked for that, or has been told of it. */
#pragma once

#include "base/json.h"
#include "supervisor/log/output_log.h"

typedef struct context context;

typedef enum { CONTEXT_DORMANT, CONTEXT_STARTING, CONTEXT_IDLE, CONTEXT_BUSY } context_state;

typedef struct {
    span code;
    const char *execution_id; /* a UUID that is not in use, or NULL for a new one */
    const json_t *env_vars;   /* an object of strings, or NULL */
    int64_t timeout_ms;       /* 0 means no deadline */
    bool wants_table_data;
} cell;

const char *context_id(const context *ctx);
const char *context_language(const context *ctx);
const char *context_display_name(const context *ctx);
context_state context_get_state(const context *ctx);

/* A new CONTEXT object, as in protocol.h. */
json_t *context_describe(const context *ctx);

/* Starts the kernel of a dormant context. If that fails the context is dormant again, now or later,
 * and context_start_failure says why. */
void context_start(context *ctx);
const error *context_start_failure(const context *ctx);

/* Queues a cell, and gives the place in the log where its execution begins. */
MUST_CHECK bool context_submit(context *ctx, const cell *c, log_position *begin, error *err);

/* The caller of that execution has left: it is interrupted, or ends unrun. */
void context_abandon(context *ctx, log_position begin);

/* 0 if no cell is running, or a silent one. */
log_position context_running_execution(const context *ctx);

/* Interrupts the running cell, if there is one. */
void context_interrupt(context *ctx);

/* Ends every execution, forgets the variables and their checkpoint, and starts a new kernel. */
void context_restart(context *ctx);
