/* Makes the five sockets that ZeroMQ clients connect to. */
#pragma once

#include "ipc/fd_list.h"
#include "jupyter/connection.h"

/* A TCP port of 0 is replaced by a free one. ipc sockets are for their owner alone. */
MUST_CHECK bool sockets_listen(connection_info *info, fd_list *listeners, error *err);

/* Whether something listens on all of them. */
bool sockets_are_served(const connection_info *info);

/* Removes the files of ipc sockets. */
void sockets_unlink(const connection_info *info);
