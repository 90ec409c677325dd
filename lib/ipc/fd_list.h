/* Descriptors that travel together, to another process. */
#pragma once

#include "base/process.h"

typedef struct {
    int fds[PROCESS_MAX_FDS];
    size_t count;
} fd_list;

#define AUTO_FD_LIST AUTO(fd_list_close)

/* Closes those that were not taken with TAKE_FD. */
void fd_list_close(fd_list *list);
