/* Running another cellbridge command. `words` follow the program's name, and end with NULL. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

typedef enum {
    SELF_COMMAND_LINE,
    SELF_SERVER, /* has only `serve` and `stop` */
} self_program;

/* Replaces this process. It returns only if that failed. */
void self_become(self_program program, const char *const *words, error *err);

/* Both of the child's outputs go to output_fd, or nowhere for -1. Returns its pid, or -1. */
pid_t self_start(self_program program, const char *const *words, int output_fd, error *err);

/* The same, and waits for it to succeed. */
bool self_run(self_program program, const char *const *words, int output_fd, error *err);
