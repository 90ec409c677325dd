/* The state that the files of the core share.
 *
 * Requests are handled by subshells, each on a thread of its own. The parent subshell has the main
 * thread, and is the only one until a client asks for more. The service thread takes control
 * requests and owns the heartbeat, and `output` guards iopub. A field without a note never changes,
 * or belongs to its subshell's thread. Locks are taken in the order in which they are listed. */
#pragma once

#include "base/id.h"
#include "core/cell_processes.h"
#include "core/endpoints.h"
#include "core/files/changed_files.h"
#include "core/inbox.h"
#include "core/output.h"

#include <pthread.h>
#include <stdatomic.h>

struct subshell {
    LIST_ENTRY(subshell) link;
    kernel *kernel;
    char id[ID_UUID_SIZE]; /* empty for the parent, and for the one that serves control */
    channel_kind channel;  /* where its requests come from */
    int wake_fd;           /* an eventfd */

    inbox waiting;   /* under shell_lock */
    bool is_deleted; /* under shell_lock; it still handles what waits */

    bool handling;               /* under interrupt_lock */
    bool handling_cell;          /* the same */
    atomic_uint interrupt_count; /* of the request being handled */

    const message *request;      /* a comm message, if one has come in while a cell awaits */
    const message *cell_request; /* NULL between cells */
    int64_t execution_count;     /* of that cell */
    bool cell_allows_stdin;
    buffer failure; /* the content of the cell's `error`, if it failed */
};

struct kernel {
    interpreter language;
    void *self;
    bool bridged;
    buffer info_reply;
    capture *pipes;
    endpoints endpoints;
    output *output;
    changed_files *files; /* the parent subshell's */
    subshell parent;

    pthread_t service_thread;
    bool service_runs;
    int service_wake_fd; /* an eventfd */
    int launcher_fd;     /* a pidfd, or -1 */
    atomic_bool service_stops;
    atomic_bool shutting_down;
    atomic_bool has_interrupted_children; /* and kernel_step has not said so yet */
    _Atomic int64_t execution_count;

    pthread_mutex_t stdin_lock; /* held from a prompt to its answer */

    /* Held while interrupting, so that an interrupt never reaches the request after. */
    pthread_mutex_t interrupt_lock;
    cell_processes processes;

    pthread_mutex_t shell_lock;     /* for the shell channel too */
    LIST_HEAD(, subshell) children; /* whose threads have not ended */
    pthread_cond_t child_ended;
    size_t named_children; /* those that take shell requests */

    pthread_mutex_t control_lock; /* for the control channel */
};

/* subshell.c */
/* The calling thread's, or NULL. */
subshell *subshell_current(void);
MUST_CHECK bool subshell_open_parent(kernel *k, error *err);
/* Returns false if a child is still at work, and so the kernel must not be freed. */
bool subshell_close_all(kernel *k);
/* Answers the requests that create, delete and list subshells. Returns false for other types. */
bool subshell_answer(kernel *k, const message *request, buffer *content);
/* Hands a control request to the interpreter. On failure the request stays the caller's. */
MUST_CHECK bool subshell_take_control(kernel *k, message **request, error *err);
/* Call it under shell_lock. NULL if there is none of that id. */
subshell *subshell_find(kernel *k, json_slice id);

/* router.c */
/* Sorts what has come on the shell channel. Returns whether any child takes requests from it. */
bool router_run(kernel *k);
/* NULL if nothing waits. `is_last` says that nothing more will come. */
message *router_take(subshell *s, bool *is_aborted, bool *is_last);
message *router_take_comm(subshell *s);
/* Marks the requests that wait, so that the cells among them are aborted. */
void router_abort_waiting(subshell *s);
void router_reply(kernel *k, channel_kind kind, const message *request, span metadata,
                  span content);

/* execute.c */
void execute_handle(subshell *s, const message *request);

/* control.c: what both the control and the shell channel answer. Returns false for other types. */
bool control_answer(kernel *k, const message *request, buffer *content);
void control_interrupt(kernel *k);
void control_shut_down(kernel *k);

/* service.c */
MUST_CHECK bool service_start(kernel *k, error *err);
void service_stop(kernel *k);
