/* A root file system that holds only what is named, for our own unprivileged processes. */
#pragma once

#include "base/error.h"

#include <stddef.h>

typedef struct {
    const char *path;
    int tree; /* a detached mount; or -1, for an empty folder that cannot be written */
} bare_mount;

/* Moves the caller, which has one thread, to a mount namespace with that root. Closes the trees. */
MUST_CHECK bool bare_root_enter(const bare_mount *mounts, size_t count, error *err);

/* Makes the current folder the root of the caller's mount namespace, and lets go of the old one. */
MUST_CHECK bool bare_root_pivot(error *err);
