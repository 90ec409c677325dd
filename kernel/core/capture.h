/* The two pipes behind descriptors 1 and 2. */
#pragma once

#include "core/kernel.h"

enum { STREAM_COUNT = STREAM_STDERR + 1 };

typedef struct capture capture;

/* A bridged kernel finds the pipes in place; otherwise they are made here. */
capture *capture_new(bool bridged, error *err);

/* Gives descriptors 1 and 2 back. */
void capture_free(capture *c);

/* Undoes what a cell may have done that would cost later ones their output: reopens a closed
 * descriptor, and makes the pipe block again. One that was redirected stays so. */
void capture_repair(const capture *c);

/* Readable while either pipe is. */
int capture_ready_fd(const capture *c);

/* The standard error that the process started with, or -1 if that is the pipe. */
int capture_log_fd(const capture *c);

typedef struct {
    stream_kind stream;
    int fd;
    size_t len;
} captured_bytes;

/* Says what the pipes hold, and returns how many hold something. One system call when none does. */
size_t capture_pending(const capture *c, captured_bytes pending[STREAM_COUNT]);

static inline int stream_fd(stream_kind stream)
{
    return stream == STREAM_STDOUT ? STDOUT_FILENO : STDERR_FILENO;
}
