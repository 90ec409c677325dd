/* Finds how one tree differs from another. */
#pragma once

#include "base/error.h"

/* Writes the stream (protocol/archive.h) that turns `base` into `tree`. The folder at the path
 * `emptied`, unless that is NULL, counts as empty. An overlay must be read-only, without xino. */
MUST_CHECK bool pack(int tree, int base, const char *emptied, int stream, error *err);
