/* Makes the five sockets that ZeroMQ clients connect to, and has them served. */
#pragma once

#include "cli/client.h"
#include "ipc/frame.h"
#include "jupyter/connection.h"

/* A TCP port of 0 is replaced by a free one. ipc sockets are for their owner alone. */
MUST_CHECK bool sockets_listen(connection_info *info, fd_list *listeners, error *err);

/* Whether something listens on all of them. */
bool sockets_are_served(const connection_info *info);

/* Removes the files of ipc sockets. */
void sockets_unlink(const connection_info *info);

typedef struct {
    client *bridge;
    const json_t *sandbox;
    const char *context; /* an id, a language, or NULL for Python */
    bool held;
} sockets_target;

/* Starts cellbridge-zeromq on the listeners, and returns the connection to it that
 * zeromq/protocol.h describes, or -1. Unless it is NULL, *context_id gets a new string. */
int sockets_hand_over(const sockets_target *target, const connection_info *info,
                      const fd_list *listeners, char **context_id, error *err);
