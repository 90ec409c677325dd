/* The sandbox and context behind a kernel that Jupyter has launched. They last over the kernel's
 * restarts, so that files and installed packages stay. */
#pragma once

#include "cli/baseline.h"
#include "cli/jupyter/proxy.h"
#include "cli/jupyter/sockets.h"
#include "cli/new_sandbox.h"

/* Rows for the options that it reads. */
/* clang-format off */
#define KERNEL_SANDBOX_OPTIONS                                                                            \
    {"upload", "PATTERN", .letter = 'u', .repeats = true,                                          \
     .help = "at each start, copy in the files and folders that match, from the notebook's folder"}, \
    {"download", "PATH", .letter = 'd', .repeats = true,                                           \
     .help = "at shutdown, fetch this file or folder to the notebook's folder"},                   \
    {"sandbox", "SANDBOX", .help = "join this sandbox, and leave it running", .letter = 's'},      \
    {"context", "ID", .help = "join this context of that sandbox [the language's default]"},       \
    NEW_SANDBOX_OPTIONS
/* clang-format on */

typedef struct {
    const cli_args *args;
    json_t *request; /* for a new sandbox; read once, so that a restart mounts the same folders */
    client *bridge;
    json_t *sandbox;
    char *context_id;
    baseline *baseline;
    int64_t uploaded_at_ns;
    bool owes_restart; /* the next kernel_sandbox_serve first clears the variables */
} kernel_sandbox;

/* Makes or wakes the sandbox, uploads, and serves the context at `info`. Returns the connection to
 * the proxy, which holds the sockets open, or -1. */
int kernel_sandbox_serve(kernel_sandbox *k, connection_info *info, error *err);

void kernel_sandbox_interrupt(const kernel_sandbox *k);

/* Whether the sandbox was made for this kernel. */
bool kernel_sandbox_is_owner(const kernel_sandbox *k);

/* Downloads and saves the kernel's other results, then deletes what it made, unless that failed. */
void kernel_sandbox_end(kernel_sandbox *k);
