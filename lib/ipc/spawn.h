/* The `spawn` call, which both a zygote and an init answer.
 *
 *   caller  {"op": "spawn", "argv": [...], "env": {...}, "cwd", "cpu_count", "files": {path: text}}
 *           with the descriptors that become 0, 1, 2... in the new process
 *   callee  FRAME_JSON {"pid"} with a pidfd; the pid is the one seen inside the sandbox
 *   callee  FRAME_END {"exit_code"} or {"signal"}
 */
#pragma once

#include "ipc/frame.h"

enum { SPAWN_MAX_REQUEST_LEN = 8 * 1024 * 1024, SPAWN_USER_ID = 1000 };

/* For the new process, once it runs as the user: leads a session, offers itself to the
 * out-of-memory killer before init and the supervisor, writes the request's files and enters its
 * cwd. */
MUST_CHECK bool spawn_prepare(const json_t *request, error *err);

/* The result of the call for a status from waitpid. */
json_t *spawn_result(int wait_status);
