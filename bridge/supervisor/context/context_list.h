/* All the contexts of a sandbox, with the log that they share. It lasts as long as the process. */
#pragma once

#include "supervisor/context/context.h"
#include "supervisor/guest/resource_watch.h"
#include "supervisor/log/history.h"

typedef struct context_list context_list;

/* Reads the stored contexts, and does nothing else until context_list_start. */
context_list *context_list_new(guest *g, bool saves_in_background, error *err);

/* Starts Python's default kernel, so that the first cell finds it ready. */
void context_list_start(context_list *list, bool fresh_seeds);

/* For a sandbox that has woken with its memory: takes the options of that `start` call, and gives
 * the Python kernels the changes from guest_renew. */
void context_list_renew(context_list *list, const json_t *request, json_t *changes);
/* The second half of that. */
void context_list_tell_kernels(context_list *list, json_t *changes, bool fresh_seeds);

guest *context_list_guest(const context_list *list);
history *context_list_history(const context_list *list);
resource_watch *context_list_resource_watch(const context_list *list);

/* In order of creation: the first if `previous` is NULL, and NULL after the last. */
context *context_list_next(const context_list *list, const context *previous);

context *context_list_find(const context_list *list, const char *id, error *err);

/* A language's default context, made if need be. NULL means Python. */
context *context_list_default(context_list *list, const char *language, error *err);

/* Where a context starts unless it names a folder, for the caller to free. */
char *context_list_default_cwd(const context_list *list);

/* A dormant context. language and cwd may be NULL. */
context *context_list_add(context_list *list, const char *language, const char *cwd, json_t *env,
                          bool is_default, error *err);
void context_list_delete(context_list *list, context *ctx);

/* Called on a later turn than any change in a context's state or checkpoint, until it returns true.
 * It is also called once at the start, and at the latest when wait_ms, unless 0, have passed. */
typedef bool context_list_wait_fn(void *data, bool is_overdue);
void context_list_wait(context_list *list, int64_t wait_ms, context_list_wait_fn *is_done,
                       void *data);

/* Between the two, no cell starts. Calls nest. With `verifies`, a checkpoint counts as saved only
 * once another process has loaded it. */
void context_list_hold(context_list *list, bool verifies);
void context_list_release(context_list *list);

void context_list_set_paused(context_list *list, bool paused);

bool context_list_has_running_cells(const context_list *list);
bool context_list_has_open_cells(const context_list *list);
void context_list_interrupt_for_hibernation(context_list *list);

/* Whether context_list_save has something to do. */
bool context_list_has_saves_due(const context_list *list);

/* Saves what is unsaved and between cells. Ask again after each change: true means that a save is
 * still under way. A save that failed is not repeated until the next context_list_hold. */
bool context_list_save(context_list *list);

/* False, with the cause, if the last save of some context failed. */
MUST_CHECK bool context_list_check_saves(const context_list *list, error *err);

/* A new REPORT, as in protocol/supervisor.h. */
json_t *context_list_report(const context_list *list);

/* Both store that report with the contexts, for whoever copies them when there is no supervisor.
 * `cause` and `ends_more` are those of the `hibernate` call in protocol/supervisor.h. */
void context_list_store_for_copying(context_list *list);
void context_list_store_for_hibernation(context_list *list, const char *cause, bool ends_more);

/* Blocks until what is stored of the contexts is on disk. */
MUST_CHECK bool context_list_sync(context_list *list, error *err);

/* Ends every open execution with SandboxStopped and this cause. */
void context_list_end_executions(context_list *list, const char *cause);
