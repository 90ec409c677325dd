/* A thread that sends standard input, and a terminal's changes of size, to a sandbox's process. */
#pragma once

#include "cli/client.h"

typedef struct shell_input shell_input;

/* The size of our terminal, as the "pty" field of a request. */
json_t *shell_input_terminal(void);

/* With is_terminal, our terminal is raw until the thread is stopped. */
shell_input *shell_input_start(const client *c, const json_t *sandbox, int64_t pid,
                               bool is_terminal, error *err);
void shell_input_stop(shell_input *input);
