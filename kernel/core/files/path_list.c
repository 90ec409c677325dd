#include "core/files/path_list.h"

#include "base/alloc.h"

#include <string.h>

enum { GROWTH = 256 };

void path_list_add(path_list *list, const char *path)
{
    if (list->count % GROWTH == 0)
        list->paths = xrealloc(list->paths, (list->count + GROWTH) * sizeof *list->paths);
    list->paths[list->count++] = xstrdup(path);
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void path_list_sort(path_list *list)
{
    if (list->count == 0)
        return;
    qsort(list->paths, list->count, sizeof *list->paths, compare_paths);
    size_t kept = 1;
    for (size_t i = 1; i < list->count; i++) {
        if (strcmp(list->paths[i], list->paths[kept - 1]) == 0)
            free(list->paths[i]);
        else
            list->paths[kept++] = list->paths[i];
    }
    list->count = kept;
}

void path_list_release(path_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->paths[i]);
    free(list->paths);
    *list = (path_list){0};
}
