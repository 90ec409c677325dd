/* The image's C library, and the host's libraries beside it. */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"

/* Fails, saying why, unless the image has a Bash that runs on glibc. */
MUST_CHECK bool glibc_require(error *err);

/* Than the host's, for which the kernels were built. */
bool glibc_is_older(void);

/* For an image whose glibc is not: lets its programs find those of the host's libraries that it
 * lacks. Its own stay in force. */
MUST_CHECK bool glibc_add_libraries(bool for_our_python, error *err);
