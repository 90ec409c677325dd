/* Unpacks someone else's tar file. The host's tar does it, confined in a root of its own. */
#pragma once

#include "base/error.h"

/* `scratch` is a private folder on the same file system as into_fd. */
MUST_CHECK bool unpack_archive(const char *archive, const char *scratch, int into_fd, error *err);
