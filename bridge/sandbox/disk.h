/* The disk that the state folder lies on. */
#pragma once

#include "sandbox/call.h"
#include "sandbox/registry.h"

uint64_t disk_free_bytes(const registry *r);

/* ERR_NO_SPACE unless that many bytes fit on dir_fd's disk beside a reserve, which is kept for the
 * sandboxes that exist already. */
MUST_CHECK bool disk_check_room(int dir_fd, uint64_t bytes, error *err);

/* Replaces the "dir" of each row with the "bytes" that it holds. The result is rows, an array that
 * must be left alone until then. */
void disk_measure(uv_loop_t *loop, json_t *rows, sandbox_done done, void *data);
