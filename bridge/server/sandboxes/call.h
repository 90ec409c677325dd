/* Calls from the server to a sandbox's supervisor or init (see ipc/frame.h). None of them wakes a
 * sandbox: lifecycle_ensure_running does. */
#pragma once

#include "ipc/peer.h"
#include "isolation/isolation.h"
#include "server/sandboxes/sandbox.h"

enum { SANDBOX_CALL_TIMEOUT_MS = 60 * 1000 };

/* A non-blocking connection for peer_new, or -1. ERR_UNAVAILABLE: it has no processes. */
int sandbox_connect(sandbox *s, sandbox_service service, error *err);

/* The same for a hibernated sandbox: see isolation_connect_history. */
int sandbox_connect_history(const sandbox *s, error *err);

/* A connection to the supervisor on which it takes another call is kept, one for each sandbox,
 * since making it costs as much as a short cell. The first consumes *p. The second gives it back
 * for peer_set_handlers, or gives NULL. */
void sandbox_keep_spare(sandbox *s, peer **p);
peer *sandbox_take_spare(sandbox *s);

/* The end of something asked of a sandbox. It fires exactly once, possibly before the asking
 * function returns. err is NULL on success, and result on failure; both are borrowed. */
typedef void (*sandbox_done)(void *data, json_t *result, const error *err);

/* Sends request and gives done the call's result, of at most 16 MiB. Frames before the result are
 * ignored. A timeout_ms of 0 means SANDBOX_CALL_TIMEOUT_MS. */
void sandbox_call(sandbox *s, sandbox_service service, const json_t *request, uint64_t timeout_ms,
                  sandbox_done done, void *data);

/* Makes a call of the supervisor that takes no arguments, and does not care how it ends. */
void sandbox_tell(sandbox *s, const char *op);

/* As sandbox_call, on a connection that is open already, which this owns from here on. */
void sandbox_call_on(sandbox *s, int socket, const json_t *request, uint64_t timeout_ms,
                     sandbox_done done, void *data);
