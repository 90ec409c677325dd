/* Unix stream sockets named within a folder of any path length, and descriptor passing. */
#pragma once

#include "base/error.h"
#include "base/span.h"
#include "ipc/fd_list.h"

/* Replaces any socket of that name. The result blocks, until a peer or listener adopts it. */
int unix_socket_listen(int dir_fd, const char *name, error *err);

/* Never waits: ERR_UNAVAILABLE if nobody listens, ERR_BUSY if the backlog is full.
 * The result is non-blocking. */
int unix_socket_connect(int dir_fd, const char *name, error *err);

MUST_CHECK bool unix_socket_pair(int *a, int *b, error *err);
/* The same, but each receive gives one whole message. */
MUST_CHECK bool unix_socket_message_pair(int *a, int *b, error *err);

/* One sendmsg of head then body, with fds (or NULL). Returns the bytes sent, or -1 and errno. */
ssize_t unix_socket_send(int socket, span head, span body, const fd_list *fds);

/* One recvmsg. Adds descriptors to *fds, close-on-exec, and closes those that do not fit.
 * With fds NULL none is ever installed. */
ssize_t unix_socket_receive(int socket, char *into, size_t len, fd_list *fds);
