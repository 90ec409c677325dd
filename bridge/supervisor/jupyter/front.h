/* A context as ZeroMQ clients see it: the five sockets of a kernel, under a key of their own.
 * It outlives the context's kernels, and frees itself when the context is deleted. */
#pragma once

#include "ipc/peer.h"
#include "jupyter/connection.h"
#include "supervisor/context/roster.h"
#include "supervisor/guest/guest.h"

typedef struct front front;

/* Takes the listening sockets that it uses from `listeners`. */
front *front_open(roster *r, context *ctx, const connection_info *info, fd_list *listeners,
                  error *err);

/* Consumes *holder, and ties the front to it: see `held` in protocol.h. */
void front_hold(front *f, peer **holder);
