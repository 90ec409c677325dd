/* A Jupyter kernel without a language: sockets, dispatch, output capture and changed files.
 *
 * It takes over descriptors 1 and 2: whatever this process or its children write there becomes
 * stream output of the current cell, in order with all that is published here. The thread that
 * makes it calls kernel_step, as does each subshell's. A thread of the kernel's own answers control
 * requests and drains the pipes. There is one kernel per process. */
#pragma once

#include "base/buffer.h"
#include "jupyter/message.h"

typedef struct kernel kernel;
typedef struct subshell subshell;

typedef struct {
    const message_parts *request;
    span code;             /* UTF-8 */
    span env_vars;         /* a JSON object of strings for this cell alone, or empty */
    span user_expressions; /* a JSON object, or empty */
    int64_t execution_count;
    bool silent;
    bool store_history;
    bool allow_stdin;
    bool agent;       /* the caller wants plain tracebacks, and results as data */
    bool table_data;  /* with `agent`: those of tables too */
    bool table_files; /* with `agent`: an Arrow file for each table */
} cell;

/* What a language supplies. `request` and `start_subshell` are optional. */
typedef struct {
    /* A JSON object with the language's part of kernel_info_reply: implementation,
     * implementation_version, language_info, banner, and perhaps debugger and supported_features.
     * It is copied. */
    const char *info;

    /* Runs a cell and returns whether it succeeded. It may put a JSON object in `reply`, whose
     * fields join those of execute_reply (payload, user_expressions). A failure is described with
     * kernel_fail. */
    bool (*execute)(void *self, kernel *k, const cell *c, buffer *reply);

    /* Any other shell message. Returns true if it took the request, and then calls kernel_reply
     * where one is due. Otherwise complete, inspect, is_complete, history and comm_info get an
     * empty answer. */
    bool (*request)(void *self, kernel *k, const message *request);

    /* Called on the kernel's own thread, only while a request is being handled; must not block. */
    void (*interrupt)(void *self);

    /* Starts one of the interpreter's threads for a child subshell, and returns whether it could.
     * It may block, as it is called on a thread that does nothing else. An empty id stands for the
     * control channel, whose requests come to `request` if the core has no answer of its own. */
    bool (*start_subshell)(void *self, subshell *child, const char *id);
} interpreter;

typedef struct {
    const char *connection_file;
    bool bridged; /* started by a supervisor, with the descriptors of jupyter/spool.h */
} kernel_options;

/* Reads "-f FILE" and "--bridged", and ignores other arguments. The options borrow from argv. */
MUST_CHECK bool kernel_parse_arguments(int argc, char *const argv[], kernel_options *options,
                                       error *err);

/* Start child interpreters after this, so that they inherit the captured descriptors. */
kernel *kernel_new(const kernel_options *options, const interpreter *language, void *self,
                   error *err);

/* Sends what is pending, and gives descriptors 1 and 2 back. */
void kernel_free(kernel *k);

typedef enum {
    KERNEL_SERVED,   /* one request was handled */
    KERNEL_WOKEN,    /* wake_fd is readable, the time is up, or a signal came */
    KERNEL_SHUTDOWN, /* a client asked; the process, if it is that, is ended should it linger */
    /* A client interrupted while other subshells were busy, and the parent had no cell. */
    KERNEL_CHILDREN_INTERRUPTED,
} kernel_event;

/* Waits for one request and handles it. wake_fd and timeout_ms may be -1. */
kernel_event kernel_step(kernel *k, int wake_fd, int timeout_ms);

/* For the thread that `start_subshell` has started. Between the two it calls kernel_step until
 * KERNEL_SHUTDOWN, so `execute` and `request` then run on several threads. */
void kernel_enter_subshell(subshell *child);
void kernel_leave_subshell(void);

/* For a cell that waits: handles the comm messages that have come, ahead of other requests. Call it
 * once, and again whenever one of the descriptors is readable. An unused one is -1. */
enum { KERNEL_COMM_FD_COUNT = 2 };
void kernel_get_comm_fds(const kernel *k, int fds[KERNEL_COMM_FD_COUNT]);
void kernel_serve_comms(kernel *k);

/* Whether a client has interrupted the request being handled. */
bool kernel_interrupted(const kernel *k);

/* For `interrupt`: sends SIGINT to this process and to those that the request has started. What
 * earlier cells left running is spared. */
void kernel_signal_cell(const kernel *k);

/* Sets the count of the last cell; the next one gets one more. */
void kernel_set_execution_count(kernel *k, int64_t count);

/* Publishes `error` and makes it the reply of the cell. `traceback` is a JSON array of strings. */
void kernel_fail(kernel *k, span name, span value, span traceback);

/* Asks the cell's client for a line. Fails with ERR_INVALID if there is nobody to ask, and with
 * ERR_UNAVAILABLE if a signal, an interrupt or a readable cancel_fd, which may be -1, ends the
 * wait. The language interrupts other subshells than the parent, so it ends their waits by
 * cancel_fd. */
MUST_CHECK bool kernel_input(kernel *k, span prompt, bool password, int cancel_fd, buffer *line,
                             error *err);

/* The rest may be called from any thread. */

typedef enum { STREAM_STDOUT, STREAM_STDERR } stream_kind;

/* Any bytes; what is not UTF-8 becomes U+FFFD. Small writes are coalesced. A write of "\n" alone
 * ends a print, and the first few prints of an agent's cell get a message each. */
void kernel_write(kernel *k, stream_kind stream, span text);
void kernel_flush(kernel *k);

/* The same for the request whose header is `parent`, or if that is empty, the current cell. */
void kernel_write_for(kernel *k, span parent, stream_kind stream, span text);

/* A whole print to stdout, with its line end. */
void kernel_print(kernel *k, span parent, span line);

/* Publishes display_data, execute_result, clear_output, a comm message and so on, for the current
 * cell unless `parts` has a parent. Its routes and header are not read. */
void kernel_publish(kernel *k, const char *type, const message_parts *parts);

/* Publishes execute_result. `bundle` is a JSON object from MIME type to value. */
void kernel_publish_result(kernel *k, span bundle);

/* Answers X_request with X_reply. To answer a shell request after `request` returns, keep a
 * message_new copy. */
void kernel_reply(kernel *k, const message *request, span content);

/* Appends the header of the request that output with no parent now belongs to, if there has been
 * one. */
void kernel_get_parent(kernel *k, buffer *header);

/* In a forked child, kernel_write goes to descriptors 1 and 2, and nothing else is sent. A child
 * that returns from its cell exits. */
bool kernel_in_forked_child(void);

/* For the child of a fork that runs no pthread_atfork handlers. */
void kernel_note_fork(void);
