/* A Jupyter client's place on a context. Any number share it with each other and with /execute.
 *
 * execute_request waits its turn in the context's queue and is logged. Replies and input prompts go
 * to the attachment that asked, and iopub goes to all. An attachment outlives kernels: a request
 * starts one if there is none, and waits until it is ready. */
#pragma once

#include "supervisor/context/context.h"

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
