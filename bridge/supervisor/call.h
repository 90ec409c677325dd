/* Calls on the supervisor's socket, and the table of operations that answer them.
 *
 * A call belongs to its handler until the handler finishes it, exactly once, now or on a later
 * turn, with a reply, call_fail or call_take_peer. It stays valid if the caller leaves. */
#pragma once

#include "ipc/peer.h"
#include "supervisor/context/context_list.h"

typedef struct call call;

typedef struct {
    const char *name;
    void (*handle)(call *c);
} call_op;

/* Adds a row to the table, from any file. */
#define SUPERVISOR_OP(op_name, handler)                                                            \
    static const call_op handler##_op                                                              \
        __attribute__((used, section("supervisor_ops"), aligned(8))) = {op_name, handler}

/* Serves the listening socket, which it owns, for the life of the process. */
void call_listen(int listener, context_list *contexts);

/* Waits for another call on a connection that call_take_peer gave out. */
void call_await_next(context_list *contexts, peer *p);

const json_t *call_request(const call *c);
bool call_is_connected(const call *c);
uv_loop_t *call_loop(const call *c);
context_list *call_contexts(const call *c);
guest *call_guest(const call *c);

/* The context that the request names by `context_id` or `language`; with neither, Python's. */
context *call_context(const call *c, error *err);

/* Takes the reference to `result`. NULL is sent as {}. */
void call_reply(call *c, json_t *result);
void call_fail(call *c, const error *failure);

/* Finishes the call by handing over its connection, on which to call peer_set_handlers at once.
 * Only from the handler itself. The request is gone afterwards. */
peer *call_take_peer(call *c);
