/* Runs one program in a draft: confined, with its output shown as progress. */
#pragma once

#include "builder/stage.h"

typedef struct {
    const json_t *env;   /* NULL for the plan's default_env */
    const int *input_fd; /* NULL for no standard input */
    bool as_root;
    bool downloads; /* gets the operator's settings for proxies, package indexes and certificates */
} step_options;

/* Runs `script` with /bin/sh -e in the home folder. `arguments` is an array of strings, or NULL. */
MUST_CHECK bool step_run(const draft *d, const char *script, const json_t *arguments,
                         const step_options *options, error *err);
