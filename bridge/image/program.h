/* Runs another program in the sandbox. argv[0] is its path. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <jansson.h>
#include <sys/types.h>

#define PROGRAM_ARGV(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Starts it in `dir`, or gives -1. An `env` of NULL is ours, and so is an output_fd of -1. */
pid_t program_start(const char *const *argv, const json_t *env, const char *dir, int output_fd,
                    error *err);

/* Runs it in "/", and fails unless it exits with 0. `output`, if given, gets all that it prints. */
bool program_run(const char *const *argv, const json_t *env, buffer *output, error *err);
