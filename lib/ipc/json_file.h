/* JSON in a file in memory, for handing to another process without waiting for it to read. */
#pragma once

#include "base/json.h"

/* A descriptor that is ready to be read, or -1. */
int json_file_new(const json_t *object, error *err);

json_t *json_file_read(int fd, size_t max_len, error *err);
