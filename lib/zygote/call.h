/* Asks a zygote for a process in a sandbox, in two steps: the fork is slow, and needs only the
 * sandbox's pid namespace, so it can run while the rest of the sandbox is being made. */
#pragma once

#include "zygote/branch_key.h"
#include "zygote/process_limits.h"

/* In the order in which they are entered. */
enum {
    ZYGOTE_NS_MOUNT,
    ZYGOTE_NS_NET,
    ZYGOTE_NS_IPC,
    ZYGOTE_NS_UTS,
    ZYGOTE_NS_USER,
    ZYGOTE_NS_COUNT,
};

/* All else that a fork needs to join the sandbox. */
typedef struct {
    process_limits process_limits;
    int namespaces[ZYGOTE_NS_COUNT];
    fd_list cgroups; /* their member lists */
} zygote_target;

/* One with no descriptors yet. */
zygote_target zygote_target_for(process_limits limits);
void zygote_target_release(zygote_target *target);

/* A message on the control socket is one byte and a key, with these descriptors. */
enum { ZYGOTE_FD_CALL, ZYGOTE_FD_PID_NAMESPACE, ZYGOTE_FD_COUNT };

bool zygote_call_send(int control, const branch_key *key, const fd_list *fds);
/* False once the socket has closed or failed. */
MUST_CHECK bool zygote_call_receive(int control, branch_key *key, fd_list *fds);

/* Returns a connection to the fork that is to be, or -1. Closing it now ends the fork.
 * With a key, which may be NULL, the connection closes unless a branch is ready for it. */
int zygote_call_fork(int control, int pid_namespace, const branch_key *key, error *err);

/* Lends the target. A `spawn` call (ipc/spawn.h) is to follow on the same connection. */
MUST_CHECK bool zygote_call_admit(int call, const zygote_target *target, error *err);

/* The fork's side of that. False if the caller has left instead. */
MUST_CHECK bool zygote_call_await_target(int call, zygote_target *target);
