/* What a kernel is started with: where it listens, its descriptors, and the `spawn` request. */
#pragma once

#include "ipc/frame.h"
#include "jupyter/spool.h"
#include "supervisor/guest/guest.h"
#include "supervisor/kernel/pipes.h"

/* A new key, with abstract sockets for a native kernel and free loopback ports for any other. */
MUST_CHECK bool launch_pick_connection(const template_kernel *spec, connection_info *info,
                                       error *err);

/* Adds descriptors 3 and up, as spool.h lists them, to a list that holds 0 to 2. */
MUST_CHECK bool launch_add_bridged_fds(const connection_info *info, const pipes *p, const spool *s,
                                       fd_list *fds, error *err);

/* `name` is unique among the sandbox's live kernels. */
json_t *launch_request(const guest *g, const template_kernel *spec, const connection_info *info,
                       const char *name, const char *cwd);
