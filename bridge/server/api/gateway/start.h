/* POST /api/kernels: a kernel in a sandbox of its own, or a new context in the one that the
 * request's KERNEL_SANDBOX names. */
#pragma once

#include "server/api/api.h"

void gateway_start_kernel(api_request *request);
