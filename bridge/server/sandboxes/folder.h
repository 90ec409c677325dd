/* The folder of a sandbox or a snapshot. All of this blocks. */
#pragma once

#include "isolation/isolation.h"

/* The names in state_dir/group that are ids, as a new array. Makes that folder if it is missing. */
json_t *folder_list(const char *state_dir, const char *group, error *err);

MUST_CHECK bool folder_make(const char *dir, error *err);

/* isolation_copy, for a copy that a caller asked for, whose first cell is therefore not refused. */
MUST_CHECK bool folder_copy(const isolation *iso, isolation_place from, const isolation_place *to,
                            size_t count, const template *t, bool files_only, error *err);

/* Waits until all that is in the folder is on disk. */
MUST_CHECK bool folder_sync(const char *dir, error *err);

/* The same for one that folder_copy has just made. It does not wait for what others
 * have written. */
MUST_CHECK bool folder_sync_copy(const char *dir, error *err);

/* Whether it holds saved memory. The supervisor's files must then stay as they are. */
bool folder_has_memory(const char *dir);
