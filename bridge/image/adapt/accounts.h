/* The image's users. */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"

/* Makes `user` the first name of id 1000. Another, such as `ubuntu`, stays. */
MUST_CHECK bool accounts_add_user(error *err);

/* For an image's USER[:GROUP], which may be empty. The caller frees it. */
char *accounts_home_of(const char *user);
