/* libarchive's description of one file, to and from the file itself. */
#pragma once

#include "base/error.h"

#include <archive_entry.h>
#include <sys/stat.h>

typedef struct archive_entry archive_entry;

#define AUTO_ENTRY AUTO(entry_release)

static inline void entry_release(archive_entry **e)
{
    archive_entry_free(TAKE(*e));
}

/* fd is the open file or folder, and -1 for other kinds. It has no path yet. NULL sets errno. */
archive_entry *entry_read(int dir, const char *name, int fd, const struct stat *status);
archive_entry *entry_new_deletion(void);

/* In all but the time of access and the content. */
bool entry_equal(archive_entry *a, archive_entry *b);

/* Sets the owner, the mode, the times and, if there is an fd, the extended attributes. False sets
 * errno. */
MUST_CHECK bool entry_apply(archive_entry *e, int dir, const char *name, int fd, bool sets_owner);

/* Removes the extended attributes that entry_apply would set. False sets errno. */
MUST_CHECK bool entry_strip_attributes(int fd);
