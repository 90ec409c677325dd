/* Fetches an image in a sandbox, with the host's skopeo and the sandbox's network. */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"

/* Leaves it furnished in IMAGE_PULL_ROOT, with the variables that its steps start with. The login
 * is gone before any layer is opened. */
MUST_CHECK bool pull_image(const char *reference, error *err);
