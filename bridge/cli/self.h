/* Running another cellbridge command as a child process. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

/* `words` follow the program's name and end with NULL. Both of the child's outputs go to
 * output_fd, or nowhere for -1. Returns its pid, or -1. */
pid_t self_start(const char *const *words, int output_fd, error *err);

/* The same, and waits for it to succeed. */
bool self_run(const char *const *words, int output_fd, error *err);
