/* Writes the file that protocol/stored_contexts.h reads.
 *
 * A change is one small append, so it costs a cell microseconds. It is synced soon after.
 * It lasts as long as the process. */
#pragma once

#include "base/json.h"

#include <uv.h>

typedef struct context_file context_file;

context_file *context_file_open(uv_loop_t *loop, int dir_fd, error *err);

/* The entries by id, in order of creation. */
const json_t *context_file_entries(const context_file *f);

/* Whether a full disk or a power cut has kept some change out of the file. */
bool context_file_lacks_changes(const context_file *f);

/* Takes the reference to an object that has an "id". If the disk refuses a change, it is tried
 * again with the next change or sync. */
void context_file_put(context_file *f, json_t *entry);
void context_file_remove(context_file *f, const char *id);

/* Blocks until every change is on disk. */
MUST_CHECK bool context_file_sync(context_file *f, error *err);
