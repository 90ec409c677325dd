/* The sandbox and context behind a kernel that Jupyter has launched. They last over the kernel's
 * restarts, so that files and installed packages stay. */
#pragma once

#include "cli/baseline.h"
#include "cli/jupyter/sockets.h"
#include "cli/new_sandbox.h"

/* Rows for the options that a tenancy reads. */
/* clang-format off */
#define TENANCY_OPTIONS                                                                            \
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
    client *bridge;
    json_t *sandbox;
    char *context_id;
    baseline *baseline;
    int64_t uploaded_at_ns;
    bool owes_restart; /* the next tenancy_serve first clears the variables */
} tenancy;

/* Makes or wakes the sandbox, uploads, and serves the context at `info`. Returns the connection to
 * the supervisor, which holds the sockets open, or -1. */
int tenancy_serve(tenancy *t, connection_info *info, error *err);

void tenancy_interrupt(const tenancy *t);

/* Whether the sandbox was made for this kernel. */
bool tenancy_is_owner(const tenancy *t);

/* Downloads, then deletes what it made, unless that would lose a file that was asked for. */
void tenancy_end(tenancy *t);
