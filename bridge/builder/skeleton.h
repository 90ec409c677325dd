/* The folders, accounts and settings that make a tree a sandbox's root. */
#pragma once

#include "base/error.h"

/* Works on an empty folder, and on a root file system, whose own content it keeps. */
MUST_CHECK bool skeleton_make(int root_fd, bool borrows_host, error *err);

/* Whether a sandbox of a template that borrows the host sees the host's file at this path. */
bool skeleton_is_borrowed(const char *path);
