/* Replaces a sandbox's files with the image in IMAGE_PULL_ROOT. */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"

/* The host's folders must not be mounted any more. */
MUST_CHECK bool switch_root(error *err);
