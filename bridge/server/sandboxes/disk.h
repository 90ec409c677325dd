/* The disk that the state folder lies on. */
#pragma once

#include "server/sandboxes/call.h"
#include "server/sandboxes/scope.h"

uint64_t disk_free_bytes(const scope *sc);

/* Replaces the "dir" of each row with the "bytes" that it holds, and the "sharedBytes" among them
 * that are its part of layers which others use too. The result is rows, an array that must be left
 * alone until then. */
void disk_measure(const scope *sc, json_t *rows, sandbox_done done, void *data);
