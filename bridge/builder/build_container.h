/* Runs one step of a template build, confined as a sandbox is but on the host's network. */
#pragma once

#include "base/error.h"

typedef struct {
    const char *host_path; /* a file or a folder, readable by others if the build runs as root */
    const char *name;      /* appears read-only as /dev/build/NAME */
} build_container_input;

typedef struct {
    const char *root; /* written in place; by root, with the ids seen inside */
    bool borrows_host;
    bool as_root;      /* in an ordinary user's build the step then sees its one id as 0 */
    char *const *argv; /* argv[0] is a path */
    char *const *env;
    const char *cwd;
    const build_container_input *inputs;
    size_t input_count;
    int input_fd;  /* standard input, or -1 */
    int output_fd; /* standard output and error; a pipe or file, never a terminal */
} build_container_step;

/* Blocks until the step and all its children have ended. The host's resolv.conf and hosts are in
 * force meanwhile. Fails, naming the exit code or signal, unless the step exits with 0. */
MUST_CHECK bool build_container_run(const build_container_step *step, error *err);
