/* Keeps other users of the machine off a TCP port, as a file's mode does for a Unix socket.
 *
 * Jupyter signs its messages, but anyone who can connect may subscribe to iopub. Linux knows who
 * owns the other end of a local connection, and says so through sock_diag(7). */
#pragma once

#include "jupyter/connection.h"

#include <sys/types.h>

typedef struct {
    int diag_fd; /* -1 if the connection needs no check */
    uid_t owner;
} peer_check;

/* For the user that the process is now. Unix sockets and CurveZMQ have guards of their own. */
MUST_CHECK bool peer_check_open(peer_check *check, const connection_info *info, error *err);

/* Admits the owner and root. It also admits another machine, which can reach only an address that
 * the client chose to open to it. */
bool peer_check_admits(const peer_check *check, int accepted);
