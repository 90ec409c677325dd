/* What callers are told of a file: E2B's EntryInfo, and its metadata, which is kept in extended
 * attributes named user.e2b.KEY. */
#pragma once

#include "base/json.h"

#include <time.h>

/* path is absolute. */
json_t *file_entry_describe(const char *path, error *err);

/* A sandbox can set any time, and the SDKs parse only the years from 1970 to 9999. */
json_t *file_entry_time(struct timespec time);

/* metadata is an object of strings, or NULL. */
MUST_CHECK bool file_entry_set_metadata(int fd, json_t *metadata, error *err);
