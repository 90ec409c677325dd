/* Gets a link to a context from the server, and starts cellbridge-zeromq on it. */
#pragma once

#include "cli/client.h"
#include "ipc/frame.h"
#include "jupyter/connection.h"

typedef struct {
    client *bridge;
    const json_t *sandbox;
    const char *context; /* an id, a language, or NULL for Python */
    bool held;
} proxy_target;

/* Starts cellbridge-zeromq on the listeners, and returns the connection to it that
 * protocol/zeromq.h describes, or -1. Unless it is NULL, *context_id gets a new string. */
int proxy_launch(const proxy_target *target, const connection_info *info, const fd_list *listeners,
                 char **context_id, error *err);
