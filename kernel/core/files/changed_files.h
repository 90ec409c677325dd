/* Which files of the working folder a cell made or changed.
 *
 * A small folder is compared before and after. Only a larger one takes an inotify instance, of
 * which a host user has 128 for all its sandboxes, and it gives the instance back when idle. */
#pragma once

#include "base/buffer.h"

enum { CHANGED_FILES_MAX_LISTED = 1000, CHANGED_FILES_IDLE_MS = 120 * 1000 };

typedef struct changed_files changed_files;

/* `root` is absolute. */
changed_files *changed_files_new(const char *root);
void changed_files_free(changed_files *c);

void changed_files_begin(changed_files *c);

/* Appends {"files": [{"path", "size"}], "files_incomplete": true}, the flag only when files may be
 * missing. Appends nothing if nothing changed. */
void changed_files_end(changed_files *c, buffer *out);

/* Gives back the inotify instance if it has been idle long enough. Returns the milliseconds until
 * the next call is due, or -1 for never. */
int changed_files_rest(changed_files *c);
