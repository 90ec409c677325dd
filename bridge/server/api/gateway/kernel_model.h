/* A context in the shape of Jupyter's kernel model. */
#pragma once

#include "base/json.h"
#include "server/sandboxes/sandbox.h"

/* `context` is a CONTEXT of protocol/supervisor.h. The result is new. */
json_t *kernel_model(const json_t *context, const sandbox *s);
