/* Paths as text. Nothing here looks at a file system. */
#pragma once

#include <stdbool.h>
#include <string.h>

/* Whether path is dir or lies beneath it. Both must be free of "..", and of a last "/". */
static inline bool path_is_within(const char *path, const char *dir)
{
    size_t len = strlen(dir);
    return strncmp(path, dir, len) == 0 && (path[len] == '\0' || path[len] == '/');
}
