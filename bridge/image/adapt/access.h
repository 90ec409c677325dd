/* Opens an image's folders to `user`, as little as will do. Owners stay as they are. */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"

/* An image that ran as root may keep its programs beneath /root. A missing path is fine. */
void access_let_user_reach(const char *path);

/* One that is missing is made, for `user`. */
MUST_CHECK bool access_let_user_write(const char *folder, error *err);

/* To replace a file, one needs only its folder. So the files can stay shared with their layer. */
MUST_CHECK bool access_let_user_change(const char *tree, error *err);
