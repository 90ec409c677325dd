/* One kernel process and the connection to it, native or not. Nothing that it sends is trusted. */
#pragma once

#include "supervisor/guest/guest_process.h"

typedef struct kernel_client kernel_client;

/* They fire from the loop. Only on_exit may free the client. */
typedef struct {
    /* From now on no output is missed. */
    void (*on_ready)(void *owner);
    void (*on_message)(void *owner, channel_kind kind, const message *msg);
    /* What reached descriptors 1 and 2, and not iopub. */
    void (*on_text)(void *owner, bool is_stderr, span text);
    /* All of its output has been delivered, and nothing follows. */
    void (*on_exit)(void *owner, const process_end *end);
} kernel_client_handlers;

typedef struct {
    const template_kernel *spec;
    const char *name; /* unique among the sandbox's live kernels */
    const char *cwd;
    json_t *env;       /* optional: variables beyond the sandbox's */
    branch_key branch; /* optional: the kernel is a fork of that branch, or does not start */
} kernel_client_options;

kernel_client *kernel_client_new(guest *g, const kernel_client_options *options,
                                 const kernel_client_handlers *handlers, void *owner, error *err);

/* Kills the kernel and the processes in its group. */
void kernel_client_free(kernel_client *k);

/* Frees *k, and moves *successor into its place, with its handlers and owner. */
void kernel_client_replace(kernel_client **k, kernel_client **successor);

/* How many messages the kernel has been sent, ours and others'. */
size_t kernel_client_sent_count(const kernel_client *k);

/* Passes on somebody's message, less its routes. */
MUST_CHECK bool kernel_client_send(kernel_client *k, channel_kind kind, const message *msg,
                                   error *err);

/* Sends a message of our own, and stores its msg_id in `id` unless that is NULL. Its reply is
 * delivered, but not the status messages around it. */
bool kernel_client_request(kernel_client *k, channel_kind kind, const char *type,
                           const json_t *content, char id[SESSION_ID_SIZE]);

/* Runs code that leaves no trace in the kernel's history. Does nothing if code is NULL. */
void kernel_client_run_silently(kernel_client *k, const char *code);

/* Call before the kernel may ask for input: it cannot reach a channel that is not yet open. */
void kernel_client_open_stdin(kernel_client *k);

/* Delivers what waits on descriptors 1 and 2, unless the kernel reads those itself. */
void kernel_client_flush_text(kernel_client *k);

/* True if an interrupt_reply is to follow. */
bool kernel_client_interrupt(kernel_client *k);

/* Delivers the output that is left, then on_exit as if by SIGKILL. It does not wait for the sandbox
 * to confirm the death, so a lying init cannot hold it up. */
void kernel_client_kill(kernel_client *k);

/* The last of what it wrote before it was ready. */
span kernel_client_startup_text(const kernel_client *k);
