/* A JSON object in a file. */
#pragma once

#include "base/json.h"

/* A file in memory, for handing to another process without waiting for it to read. Returns a
 * descriptor that is ready to be read, or -1. */
int json_file_new(const json_t *object, error *err);

/* More than max_len bytes is ERR_TOO_LARGE. */
json_t *json_file_read(int fd, size_t max_len, error *err);
json_t *json_file_read_at(int dir_fd, const char *path, size_t max_len, error *err);
