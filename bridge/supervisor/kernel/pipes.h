/* The read ends of a kernel's standard output and standard error. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <uv.h>

typedef struct pipes pipes;

/* Text comes cut between characters. It must not free the pipes. */
typedef void pipes_text_fn(void *owner, bool is_stderr, span text);

/* The write ends, output first, go to write_fds. */
pipes *pipes_new(int write_fds[2], pipes_text_fn *on_text, void *owner, error *err);
void pipes_free(pipes *p);

/* Borrowed. */
int pipes_read_fd(const pipes *p, bool is_stderr);

/* Reads from now on, as text arrives. */
void pipes_watch(pipes *p, uv_loop_t *loop);

/* Reads what is there now, and never waits. */
void pipes_drain(pipes *p);
