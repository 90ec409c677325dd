/* The pipes or the terminal between init and a command. */
#pragma once

#include "init/account.h"
#include "ipc/frame.h"

#include <sys/ioctl.h>

typedef struct {
    fd_list theirs; /* the command's 0, 1 and 2 */
    int input;      /* ours, like the outputs: non-blocking, or -1 */
    int outputs[2]; /* stdout then stderr; a terminal has only the first */
} command_streams;

#define COMMAND_STREAMS_NONE ((command_streams){.input = -1, .outputs = {-1, -1}})

/* The command's ends belong to owner, so that it can open /dev/stdout or its terminal by name. */
MUST_CHECK bool command_streams_open_pipes(command_streams *s, const account *owner,
                                           bool with_input, error *err);
MUST_CHECK bool command_streams_open_terminal(command_streams *s, const account *owner,
                                              const struct winsize *size, error *err);

/* Closes those that were not taken with TAKE_FD. */
void command_streams_close(command_streams *s);
