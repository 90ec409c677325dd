/* One call to init. Each has a thread of its own and may block, so that a slow disk or a slow
 * caller holds up no other. */
#pragma once

#include "init/child.h"
#include "init/deadline.h"

/* What outlives a call. */
typedef struct {
    child_table *children;
    struct job_table *jobs;
    struct watcher_table *watchers;
    int dial_epoll; /* the connections to the sandbox's ports */
} init_state;

typedef struct {
    const init_state *state;
    int socket; /* a handler may take it, and then answers on it by itself */
    json_t *opening;
    fd_list fds;
    account user;
    int64_t deadline_ms; /* for a call that streams; see deadline.h */
    span message;        /* see protocol/init.h */
    json_t *request;     /* the message, parsed, where it is one of E2B's */
    json_t *result;      /* set by the handler, and sent as FRAME_END; NULL is {} */
    buffer text;         /* private */
} init_call;

/* On false, err is sent as FRAME_ERROR. */
typedef bool init_handler(init_call *call, error *err);

/* Refuses, by name, a field of object that is not among the space-separated known ones. */
MUST_CHECK bool init_call_check_fields(json_t *object, const char *known, error *err);

/* The next piece of the call's body, in f->payload; empty at its end. A body that breaks off is an
 * error. */
MUST_CHECK bool init_call_read_body(init_call *call, frame *f, error *err);

/* Sends one message of a streamed reply. */
MUST_CHECK bool init_call_stream(init_call *call, const json_t *message, error *err);

/* For a reply too long to build whole, in place of call->result: adds an item to a JSON array that
 * the handler opens and closes with init_call_write. Takes the reference to item. */
MUST_CHECK bool init_call_write_item(init_call *call, json_t *item, error *err);
void init_call_write(init_call *call, const char *text);

/* Sends the result, or failure if that is not NULL. */
void init_call_finish(init_call *call, const error *failure);

/* Serves a call on a detached thread. False if no thread could be made. */
MUST_CHECK bool init_call_start_thread(void *(*serve)(void *), void *call, size_t stack_size);
