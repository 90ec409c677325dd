/* Walks the part of a working folder in which changes are reported. Paths are absolute. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    /* Called before a folder is read, the first one too. Returns false to end the walk. */
    bool (*on_folder)(void *data, const char *path);
    /* Called for each regular file; `name` is its name in folder_fd. */
    void (*on_file)(void *data, const char *path, int folder_fd, const char *name);
    void *data;
} folder_visitor;

typedef enum {
    WALK_WHOLE,
    WALK_PARTIAL, /* a folder could not be read */
    WALK_STOPPED, /* by the visitor, or at max_entries */
} walk_outcome;

/* Follows no link, and enters no ignored folder or read-only mount, nor /proc or /dev. */
walk_outcome folder_walk(const char *path, size_t max_entries, const folder_visitor *visitor);

/* Hidden folders and the caches of tools, whose churn would bury a cell's own files. */
bool folder_is_ignored(const char *name);
