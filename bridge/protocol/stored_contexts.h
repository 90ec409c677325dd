/* Reads what a supervisor has stored of a sandbox's contexts. Any process or thread may.
 *
 * The file is lines of JSON: a version, then one line for each change, of which the last for an id
 * holds. supervisor/context/context_file.h writes it. */
#pragma once

#include "base/json.h"

enum { STORED_CONTEXTS_VERSION = 1 };

typedef struct {
    size_t bytes;
    bool is_torn; /* some line is incomplete or unreadable */
} stored_contexts_state;

/* A new object of the entries by id, in order of creation; empty if there is no file.
 * dir_fd is the sandbox's folder. `state` may be NULL. It blocks. */
json_t *stored_contexts_read(int dir_fd, stored_contexts_state *state, error *err);

/* Applies one line to such an object. */
void stored_contexts_apply(json_t *entries, json_t *change);

/* An entry has "not_kept" if its supervisor knew what a rebuild would lose. `dir` is a sandbox's
 * folder, and both block. */

/* A new array of all those rows. */
json_t *stored_contexts_not_kept(const char *dir, error *err);

/* For a fresh copy, whose maker is given those rows: its first cells need not be refused. */
MUST_CHECK bool stored_contexts_expect_rebuild(const char *dir, error *err);

/* Nobody asked for the next rebuild, so a caller must be told of it before a cell runs. */
MUST_CHECK bool stored_contexts_expect_no_rebuild(const char *dir, error *err);

/* For a fresh copy that must not repeat its source's random numbers. */
MUST_CHECK bool stored_contexts_want_fresh_seeds(const char *dir, error *err);

/* For a sandbox that has gone back to an older copy, or to none. The next cell of each context is
 * refused with the cause, which is whole sentences. */
MUST_CHECK bool stored_contexts_tell_of_loss(const char *dir, const char *cause, error *err);
