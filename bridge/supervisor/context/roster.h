/* All the contexts of a sandbox, with the log that they share. It lasts as long as the process. */
#pragma once

#include "supervisor/context/context.h"
#include "supervisor/guest/resource_watch.h"
#include "supervisor/log/history.h"

typedef struct roster roster;

enum { ROSTER_MAX_CONTEXTS = 256 };

/* Reads the stored contexts, and does nothing else until roster_start. */
roster *roster_new(guest *g, bool saves_in_background, error *err);

/* Starts Python's default kernel, so that the first cell finds it ready. */
void roster_start(roster *r);

guest *roster_guest(const roster *r);
history *roster_history(const roster *r);
resource_watch *roster_resource_watch(const roster *r);

/* In order of creation: the first if `previous` is NULL, and NULL after the last. */
context *roster_next(const roster *r, const context *previous);

context *roster_find(const roster *r, const char *id, error *err);

/* A language's default context, made if need be. NULL means Python. */
context *roster_default(roster *r, const char *language, error *err);

/* A dormant context. language and cwd may be NULL. */
context *roster_add(roster *r, const char *language, const char *cwd, error *err);
void roster_delete(roster *r, context *ctx);

/* Called on a later turn than any change in a context's state or checkpoint, until it returns true.
 * It is also called once at the start, and at the latest when wait_ms, unless 0, have passed. */
typedef bool roster_wait_fn(void *data, bool is_overdue);
void roster_wait(roster *r, int64_t wait_ms, roster_wait_fn *is_done, void *data);

/* Between the two, no cell starts. Calls nest. With `verifies`, a checkpoint counts as saved only
 * once another process has loaded it. */
void roster_hold(roster *r, bool verifies);
void roster_release(roster *r);

void roster_set_paused(roster *r, bool paused);

bool roster_has_running_cells(const roster *r);
bool roster_has_open_cells(const roster *r);
void roster_interrupt_for_hibernation(roster *r);

/* Whether roster_save has something to do. */
bool roster_has_saves_due(const roster *r);

/* Saves what is unsaved and between cells. Ask again after each change: true means that a save is
 * still under way. A save that failed is not repeated until the next roster_hold. */
bool roster_save(roster *r);

/* False, with the cause, if the last save of some context failed. */
MUST_CHECK bool roster_check_saves(const roster *r, error *err);

/* A new REPORT, as in protocol.h. */
json_t *roster_report(const roster *r);

/* Both store that report with the contexts, for whoever copies them when there is no supervisor.
 * `cause` and `ends_more` are those of the `hibernate` call in protocol.h. */
void roster_store_for_copying(roster *r);
void roster_store_for_hibernation(roster *r, const char *cause, bool ends_more);

/* Blocks until what is stored of the contexts is on disk. */
MUST_CHECK bool roster_sync(roster *r, error *err);

/* Ends every open execution with SandboxStopped and this cause. */
void roster_end_executions(roster *r, const char *cause);
