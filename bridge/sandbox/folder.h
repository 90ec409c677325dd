/* The folder of a sandbox or a snapshot. All of this blocks, and none of it follows a link that a
 * sandbox could have made. */
#pragma once

#include "base/json.h"

/* The names in state_dir/group that are ids, as a new array. Makes that folder if it is missing. */
json_t *folder_list(const char *state_dir, const char *group, error *err);

MUST_CHECK bool folder_make(const char *dir, error *err);

/* Makes `to` with the files and contexts of `from`, whose processes must be frozen or gone. What
 * one uid slot owned, the other then owns. A failure may leave a part behind. */
MUST_CHECK bool folder_copy(const char *from, uint32_t from_slot, const char *to, uint32_t to_slot,
                            error *err);

/* Waits until all that is in the folder is on disk. */
MUST_CHECK bool folder_sync(const char *dir, error *err);

/* Removes the contexts and their checkpoints. The sandbox must have no processes. */
MUST_CHECK bool folder_forget_variables(const char *dir, error *err);
