/* Carries messages between ZeroMQ clients and a routed link to their context. It checks and makes
 * the signatures, so the connection file's key never enters the sandbox. */
#pragma once

#include "zeromq/iopub.h"

typedef struct proxy proxy;

/* Takes the descriptors that protocol/zeromq.h lists, and standard error, whose lines it sends to
 * the sandbox's log. It stops the loop when the link or the owner has gone. There is one in a
 * process, which must exit after a failure here, or after proxy_close. */
proxy *proxy_new(uv_loop_t *loop, const connection_info *info, iopub_endpoint endpoint, error *err);

/* Closes the clients' sockets, and waits briefly for the replies that are on their way. */
void proxy_close(proxy *p);
