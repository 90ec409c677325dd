/* Finds kernels by id alone, as Jupyter's API asks. The server keeps no list of them, so
 * it asks each supervisor, and reads what those of sleeping sandboxes have stored.
 *
 * A "kernel" here is a CONTEXT of supervisor/protocol.h, plus "sandbox_id" and "owns_sandbox",
 * which is true if the gateway made the sandbox for it. */
#pragma once

#include "api/api.h"

/* The metadata key that marks a sandbox as made by the gateway. Its value is the language. */
#define CENSUS_OWNER_KEY "jupyter_kernel"

/* That value; NULL if the gateway did not make the sandbox. A fork has only inherited the mark. */
const json_t *census_owner(const sandbox *s);

/* What it is given is borrowed. */
typedef void (*census_done)(api_request *request, const json_t *result);

/* Gives an object of every kernel, by its kernel_id. */
void census_list(api_request *request, census_done done);

/* Gives the kernel that the path's {id} names, with request->sandbox set; or answers 404. */
void census_find(api_request *request, census_done done);
