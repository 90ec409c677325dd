/* The interpreter's process, and our ends of the descriptors in protocol.h. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

typedef struct {
    pid_t pid;
    int pidfd;
    int cells_fd; /* this and the next three never block */
    int events_fd;
    int interrupts_fd;
    int lines_fd;
} child;

/* argv[0] is looked for on PATH. The child is killed if we die. */
MUST_CHECK bool child_start(child *c, char *const *argv, error *err);

/* Sends SIGINT to it and all that it has started, with the notices of protocol.h. */
void child_interrupt(const child *c, unsigned long cell_number);

/* Lets it end by itself if it will, kills it if not, and returns its wait status. */
int child_stop(child *c);
