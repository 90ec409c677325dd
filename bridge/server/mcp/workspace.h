/* Which sandbox a tool call means. The answer is kept in the sandboxes' own metadata, so it
 * outlives the bridge. */
#pragma once

#include "server/sandboxes/scope.h"

typedef struct {
    const char *scope;     /* the connection's, or NULL: see docs/reference/mcp.md */
    const char *name;      /* the model's choice within the scope, or NULL */
    const char *template;  /* for a new sandbox; NULL for the default */
    const char *isolation; /* these two a new sandbox gets, and an old one must have; or NULL */
    json_t *mounts;
    bool only_finds; /* and makes none */
    bool has_no_key; /* so it may not undo a pause, or put off a deadline that ends the sandbox */
} workspace;

typedef enum {
    WORKSPACE_NAMED,     /* calls that name no sandbox share one */
    WORKSPACE_PINNED,    /* the scope is a sandbox's id, and no other can be opened or made */
    WORKSPACE_BY_HANDLE, /* there is no scope, and each call that names no sandbox gets a new one */
} workspace_kind;

workspace_kind workspace_get_kind(const workspace *w);

/* Whether the sandbox that a call would use, if it names none, has a desktop. */
bool workspace_has_desktop(scope *sc, const workspace *w);

/* The idempotency key with which its sandbox is made, as a new string; NULL if that is random. */
char *workspace_key(const workspace *w);

/* Fires exactly once, possibly before workspace_open returns. With only_finds, both the sandbox
 * and the error may be NULL. paused_ms is how long its processes had stood still. */
typedef void (*workspace_opened)(void *data, sandbox *s, int64_t paused_ms, const error *err);

/* Finds or makes the sandbox, wakes it, and keeps it awake for at least busy_s seconds. */
void workspace_open(scope *sc, const workspace *w, int64_t busy_s, workspace_opened done,
                    void *data);

/* Parks the sandboxes that were made in a scope, but for those with a job at work. */
void workspace_leave(scope *sc, const char *session);
