/* A context in the shape of Jupyter's kernel model. */
#pragma once

#include "base/json.h"
#include "server/sandboxes/sandbox.h"

/* Whether what a supervisor sent is a CONTEXT of protocol/supervisor.h, as far as this needs. */
MUST_CHECK bool kernel_model_check(const json_t *context, error *err);

/* For a context that has passed that. The result is new. */
json_t *kernel_model(const json_t *context, const sandbox *s);
