/* The calls of protocol/supervisor.h that need nothing but the history. */
#pragma once

#include "supervisor/log/follower.h"

/* The result of OP_EXECUTIONS, or NULL. */
json_t *query_executions(history *h, const json_t *request, error *err);

/* What an OP_FOLLOW asks for, less its callbacks. */
MUST_CHECK bool query_read_follow(history *h, const json_t *request, follow_request *out,
                                  error *err);
