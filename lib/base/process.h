/* Processes held by pidfd, and the descriptors that a child starts with. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

enum { PROCESS_MAX_FDS = 16 };

int process_open(pid_t pid);
bool process_signal(int pidfd, int signal_number);

/* Blocks until the process has ended; timeout_ms -1 waits for ever. Reaps nothing. */
bool process_await(int pidfd, int timeout_ms);

/* For a new child: makes fds[i] descriptor i, inherited over exec, and closes all others.
 * An entry of -1 gives /dev/null. Async-signal-safe. */
MUST_CHECK bool process_place_fds(const int *fds, size_t count);

/* For a new child: default dispositions and an empty mask. Async-signal-safe. */
void process_reset_signals(void);

/* For a new child: runs the open program, with those descriptors. Returns only on failure. */
void process_exec(int program, const char *name, const int *fds, size_t count, char *const *env);

/* Raises the soft limit on open files to the hard one. */
void process_raise_file_limit(void);
