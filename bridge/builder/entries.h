/* Copies a file, or a folder and all in it, to any writer of libarchive: a folder, or a tar. */
#pragma once

#include "base/error.h"

#include <archive.h>
#include <archive_entry.h>

typedef struct {
    const char *path; /* absolute, with no link in it */
    bool follow_links;
    bool skip_unreadable;
} entries_source;

typedef enum {
    ENTRY_COPY,
    ENTRY_ENTER, /* a folder that is not to be written, though its content is */
    ENTRY_SKIP,
} entry_verdict;

/* Gives an entry its new path. `relative` is "" for the top, else as "/etc/hosts". */
typedef entry_verdict entry_adjuster(void *context, struct archive_entry *entry,
                                     const char *relative);

/* It closes the writer, which the caller frees. */
MUST_CHECK bool entries_copy(const entries_source *source, struct archive *writer,
                             entry_adjuster *adjust, void *context, error *err);
