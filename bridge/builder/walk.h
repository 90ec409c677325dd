/* Visits a file, or a folder and all in it: in order of name, and each folder before its content.
 * Of links, only the top is followed. */
#pragma once

#include "base/error.h"

#include <sys/stat.h>

typedef struct {
    const char *path;
    const char *relative; /* "" for the top, else as "/etc/hosts" */
    const struct stat *info;
} walk_entry;

typedef enum { WALK_CONTINUE, WALK_SKIP, WALK_FAILED } walk_verdict;

typedef walk_verdict walk_visitor(void *context, const walk_entry *entry, error *err);

typedef struct {
    bool skip_unreadable;
    const char *const *skip; /* patterns for relative paths; NULL, or ended by NULL */
} walk_options;

MUST_CHECK bool walk_tree(const char *top, const walk_options *options, walk_visitor *visit,
                          void *context, error *err);

/* Whether a relative path fits one of such patterns. */
bool walk_is_listed(const char *const *list, const char *path);
