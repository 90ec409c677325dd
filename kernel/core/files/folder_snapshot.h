/* Finds changed files by looking at every file before and after. */
#pragma once

#include "core/files/path_list.h"

typedef struct folder_snapshot folder_snapshot;

/* NULL if the folder has more than max_entries. */
folder_snapshot *folder_snapshot_take(const char *root, size_t max_entries);
void folder_snapshot_free(folder_snapshot *s);

/* True if nothing has changed since it was taken; false if something may have. It lists
 * no folder. */
bool folder_snapshot_is_current(const folder_snapshot *s);

/* Adds the files that are new or different now, looking at no more than max_entries. */
void folder_snapshot_compare(const folder_snapshot *s, const char *root, size_t max_entries,
                             path_list *changed);
