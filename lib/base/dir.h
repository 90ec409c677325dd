/* Reading the names in a folder. */
#pragma once

#include "base/cleanup.h"

#include <dirent.h>
#include <string.h>

#define AUTO_DIR AUTO(dir_close)

/* Closes *dir if it is open and leaves it NULL. */
static inline void dir_close(DIR **dir)
{
    if (*dir)
        closedir(TAKE(*dir));
}

/* Owns fd from here on, even on failure. An fd of -1 gives NULL and keeps errno. */
static inline DIR *dir_adopt(int fd)
{
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir)
        fd_close(&fd);
    return dir;
}

/* The next name other than "." and "..", valid until the next call. NULL at the end, with errno 0,
 * and on failure. */
static inline const char *dir_next(DIR *dir)
{
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(dir);
        if (!entry)
            return NULL;
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            return entry->d_name;
    }
}
