/* Finds changed files through inotify, at a cost that follows the changes and not the folder. */
#pragma once

#include "core/files/path_list.h"

typedef struct folder_watch folder_watch;

/* NULL if the user has no inotify instance or too few watches left, or the folder has more than
 * max_entries. */
folder_watch *folder_watch_new(const char *root, size_t max_entries);
void folder_watch_free(folder_watch *w);

/* Adds the files changed since the last call; some may be gone again. Returns false if the watch
 * has lost track and is of no more use. */
MUST_CHECK bool folder_watch_collect(folder_watch *w, path_list *changed);
