/* The process that keeps a launched kernel's sandbox.
 *
 * Jupyter restarts a kernel by ending its process and starting another, and may end it by SIGKILL.
 * So that process, the launcher, only stands in. The provisioner has a session of its own, outlives
 * each launcher briefly in case another comes, and then clears everything away.
 *
 *   launcher     FRAME_JSON: the connection file
 *   launcher     FRAME_JSON {} for an interrupt; FRAME_END for a shutdown
 *   provisioner  FRAME_END or FRAME_ERROR, when the launcher is to exit */
#pragma once

#include "command/cli.h"
#include "jupyter/connection.h"

enum { PROVISIONER_MAX_FRAME_BYTES = 64 * 1024 };

/* A connection to the provisioner of that connection file, which is started if need be; or -1. */
int provisioner_connect(const cli_args *args, const char *path, const connection_info *info,
                        error *err);
