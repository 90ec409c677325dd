/* What an image may lack: our Python, the kernels' packages and libraries, and files for /etc. */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"

/* Copies them from the template in which this runs to IMAGE_TOP in `root`. */
MUST_CHECK bool furnish_root(const char *root, error *err);
