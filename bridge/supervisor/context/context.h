/* A context: one kernel at a time, the queue of cells that wait for it, and its checkpoint.
 * The kernel starts on first use and is replaced when it dies. */
#pragma once

#include "base/json.h"
#include "jupyter/connection.h"
#include "jupyter/message.h"
#include "supervisor/log/output_log.h"
#include "templates/template.h"

typedef struct context context;

/* A Jupyter client's place on a context. Any number share it with each other and with /execute.
 *
 * execute_request waits its turn in the context's queue and is logged. Replies and input prompts go
 * to the attachment that asked, and iopub goes to all. An attachment outlives kernels: a request
 * starts one if there is none, and waits until it is ready. */
typedef struct attachment attachment;

typedef struct {
    span code;
    const char *execution_id; /* a UUID that is not in use, or NULL for a new one */
    const json_t *env_vars;   /* an object of strings, or NULL */
    int64_t timeout_ms;       /* 0 means no deadline */
    bool wants_table_data;
    bool wants_table_files;
} cell;

const char *context_id(const context *ctx);
const template_kernel *context_kernelspec(const context *ctx);
bool context_is_starting(const context *ctx);

/* A new CONTEXT object, as in protocol/supervisor.h. */
json_t *context_describe(const context *ctx);

/* Starts the kernel of a dormant context. If that fails the context is dormant again, now or later,
 * and context_start_failure says why. */
void kernel_manager_start(context *ctx);
const error *context_start_failure(const context *ctx);

/* Queues a cell, and gives the place in the log where its execution begins. */
MUST_CHECK bool submission_from_caller(context *ctx, const cell *c, log_position *begin,
                                       error *err);

/* The caller of that execution has left: it is interrupted, or ends unrun. */
void queue_abandon(context *ctx, log_position begin);

/* 0 if no cell is running, or a silent one. */
log_position context_running_execution(const context *ctx);

/* Interrupts the running cell, if there is one. */
void queue_interrupt(context *ctx);

/* Ends every execution, forgets the variables and their checkpoint, and starts a new kernel. */
void context_restart(context *ctx);

/* Both may fire from inside submission_from_client, and may call only context_detach. */
typedef struct {
    /* `request` is what this answers or prompts for, with the routes that it was sent with; it is
     * NULL for iopub. Both are borrowed. The metadata and content of `msg` are unchecked. */
    void (*on_message)(void *owner, channel_kind kind, const message *msg, const message *request);
    /* The context is being deleted. The owner must call context_detach now. */
    void (*on_closed)(void *owner);
} attachment_handlers;

attachment *attachment_new(context *ctx, const attachment_handlers *handlers, void *owner);

/* Answers a shutdown_request in the kernel's place, and returns the reply's content. */
json_t *attachment_confirm_shutdown(attachment *a, channel_kind kind, const message *request);

/* Frees an attachment, or NULL. Its cells go on, except one that waits for input, which is
 * interrupted. */
void context_detach(context *ctx, attachment *a);

/* Consumes a message for shell, control or stdin. interrupt_request interrupts the running cell.
 * shutdown_request clears the context as a restart does, and never deletes it.
 * A request that is malformed, or finds too much waiting, gets a reply that says so. */
void submission_from_client(context *ctx, attachment *a, channel_kind kind, message **msg);
