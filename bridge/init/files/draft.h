/* The new content of a file, which takes its place all at once and only when it is on disk.
 * Until then the old file is untouched, and a draft that is freed leaves no trace. */
#pragma once

#include "init/account.h"

typedef struct draft draft;

/* A draft bears a temporary name for a moment, which says what it is about to do. */
typedef enum { DRAFT_NONE, DRAFT_CREATES, DRAFT_REPLACES } draft_kind;

draft_kind draft_kind_of(const char *file_name);

/* Makes the missing parents. A link is written through; a file that is replaced keeps its mode. */
draft *draft_open(const char *path, const account *owner, json_t *metadata, error *err);
void draft_free(draft *d);

MUST_CHECK bool draft_set_mode(draft *d, mode_t mode, error *err);

/* Makes the commit fail with ERR_CONFLICT if the path exists by then. */
void draft_forbid_replacing(draft *d);

/* For a process whose root has no /proc: its /proc/self/fd, borrowed. */
void draft_use_descriptors(draft *d, int folder);

/* For a file on the host's own disk: writing fails before it takes that disk's reserve. */
void draft_keep_reserve(draft *d);

/* Lets whoever may read it run it. */
MUST_CHECK bool draft_make_executable(draft *d, error *err);

/* Gives a new file this mode, and takes from one that is replaced what this mode lacks. */
MUST_CHECK bool draft_limit_mode(draft *d, mode_t mode, error *err);

MUST_CHECK bool draft_write(draft *d, span bytes, error *err);

/* Puts drafts in place, in order. Done together, they share their waits for the disk. */
MUST_CHECK bool draft_commit(draft *const *drafts, size_t count, error *err);
