/* What callers are told of a file: E2B's EntryInfo, and its metadata, which is kept in extended
 * attributes named user.e2b.KEY. */
#pragma once

#include "base/json.h"

/* path is absolute. */
json_t *file_entry_describe(const char *path, error *err);

/* metadata is an object of strings, or NULL. */
MUST_CHECK bool file_entry_set_metadata(int fd, json_t *metadata, error *err);
