/* Which sandbox a tool call means. The answer is kept in the sandboxes' own metadata, so it
 * outlives the bridge. */
#pragma once

#include "server/sandboxes/scope.h"

typedef struct {
    const char *scope;    /* the connection's: see docs/mcp.md */
    const char *name;     /* the model's choice within the scope, or NULL */
    const char *template; /* for a new sandbox; NULL for the default */
    json_t *mounts;       /* what a new sandbox gets, and an old one must have; or NULL */
} workspace;

/* Whether the scope is a sandbox's id. No other sandbox can then be opened or made in it. */
bool workspace_is_pinned(const char *name);

/* Finds or makes the sandbox, wakes it, and keeps it awake for at least busy_s seconds. `done` is
 * as for scope_create. */
void workspace_open(scope *sc, const workspace *w, int64_t busy_s, sandbox_created done,
                    void *data);

/* Parks the sandboxes that were made in a scope. */
void workspace_leave(scope *sc, const char *session);
