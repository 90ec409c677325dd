/* The state that the files of the core share.
 *
 * The main thread owns the shell and stdin channels, the service thread control and heartbeat, and
 * `output` guards iopub. Fields without a note belong to the main thread or never change. */
#pragma once

#include "core/cell_processes.h"
#include "core/endpoints.h"
#include "core/files/changed_files.h"
#include "core/output.h"

#include <pthread.h>
#include <stdatomic.h>

struct kernel {
    interpreter language;
    void *self;
    bool bridged;
    buffer info_reply;
    capture *pipes;
    endpoints endpoints;
    output *output;
    changed_files *files;

    pthread_t main_thread;
    pthread_t service_thread;
    bool service_runs;
    int main_wake_fd;    /* an eventfd */
    int service_stop_fd; /* an eventfd */
    int launcher_fd;     /* a pidfd, or -1 */
    atomic_bool shutting_down;

    pthread_mutex_t shell_lock; /* other threads may reply */

    /* Held while interrupting, so that an interrupt never reaches the request after. */
    pthread_mutex_t interrupt_lock;
    cell_processes processes;
    bool handling;
    atomic_uint interrupt_count; /* of the request being handled */

    int64_t execution_count;
    const message *cell_request; /* NULL between cells */
    bool cell_allows_stdin;
    buffer failure;   /* the content of the cell's `error`, if it failed */
    buffer overtaken; /* of message *: requests that were waiting when a cell failed */
};

/* shell.c */
void shell_send_reply(kernel *k, const message *request, span metadata, span content);
/* Sets aside the requests that wait, so that the cells among them are aborted. */
void shell_abort_waiting(kernel *k);
void shell_drop_waiting(kernel *k);

/* execute.c */
void execute_handle(kernel *k, const message *request);

/* control.c: what both the control and the shell channel answer. Returns false for other types. */
bool control_answer(kernel *k, const message *request, buffer *content);
void control_interrupt(kernel *k);
void control_shut_down(kernel *k);

/* service.c */
MUST_CHECK bool service_start(kernel *k, error *err);
void service_stop(kernel *k);
