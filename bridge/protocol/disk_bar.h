/* The last resort against a sandbox that goes on writing however often it is killed for it. While
 * it is barred, nothing is started or written in it, and files can still be read and removed.
 *
 * Its supervisor decides. The bar is a file in the sandbox's folder, so that the server sees it too
 * and it outlasts them both. */
#pragma once

#include "base/error.h"

bool disk_bar_set(int dir_fd, bool is_barred, error *err);

/* ERR_NO_SPACE, with what to do about it, if the sandbox with this folder is barred. */
MUST_CHECK bool disk_bar_check(int dir_fd, error *err);
