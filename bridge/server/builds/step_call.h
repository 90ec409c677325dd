/* The calls that a build makes to its sandbox, whose answers are not to be trusted. None has a
 * timeout: killing the sandbox ends it. done fires as sandbox_done describes. */
#pragma once

#include "server/builds/build_log.h"
#include "server/sandboxes/call.h"

typedef struct {
    uv_loop_t *loop;
    sandbox *sandbox;
    const char *user; /* NULL for the sandbox's default */
    sandbox_done done;
    void *data;
} step_caller;

/* Writes all of fd, which this consumes, to a path in the sandbox. */
void step_call_send_file(step_caller caller, int fd, const char *path);

/* Runs a program that answers as SANDBOX_STEP_SCRIPT does. The result is the variables that it
 * sets. A failure quotes the end of its output. */
void step_call_run(step_caller caller, json_t *argv, build_log *log);

/* Runs a Python cell. */
void step_call_run_cell(step_caller caller);
