/* Paths of changed files, as a tracker finds them. All zeros is an empty list. */
#pragma once

#include "base/cleanup.h"

#include <stdbool.h>

typedef struct {
    char **paths;
    size_t count;
    bool incomplete; /* some changed files may be missing */
} path_list;

#define AUTO_PATH_LIST AUTO(path_list_release)

void path_list_add(path_list *list, const char *path);

/* Sorts the paths and drops repeats. */
void path_list_sort(path_list *list);

void path_list_release(path_list *list);
