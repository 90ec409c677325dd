/* Finds kernels by id alone, as Jupyter's API asks. The server keeps no list of them, so
 * it asks each supervisor, and reads what those of sleeping sandboxes have stored.
 *
 * A "kernel" here is a CONTEXT of protocol/supervisor.h, plus "sandbox_id" and "owns_sandbox",
 * which is true if the gateway made the sandbox for it. */
#pragma once

#include "server/api/api.h"

/* The metadata key that marks a sandbox as made by the gateway. Its value is the language. */
#define GATEWAY_OWNER_KEY "jupyter_kernel"

/* That value; NULL if the gateway did not make the sandbox. A fork has only inherited the mark. */
const json_t *kernel_search_owner(const sandbox *s);

/* What it is given is borrowed. */
typedef void (*kernel_search_done)(api_request *request, const json_t *result);

/* Gives an object of every kernel, by its kernel_id. */
void kernel_search_list(api_request *request, kernel_search_done done);

/* Gives the kernel that the path's {id} names, with request->sandbox set; or answers 404. */
void kernel_search_find(api_request *request, kernel_search_done done);
