/* The writing side of the template store. Beside the templates it has .layers/KEY/{id,root/}, the
 * results of stages, and .draft/, where things are put together before one rename shows them. */
#pragma once

#include "base/error.h"

#include <jansson.h>

#define SHELF_LAYERS ".layers"
/* What was pulled from registries. A blob is kept while a layer has a hard link to it. */
#define SHELF_BLOBS SHELF_LAYERS "/.blobs"
/* For the tools that fetch an image. It lasts as long as the build. */
#define SHELF_PULL SHELF_LAYERS "/.pull"

typedef struct {
    char *dir;
    int fd; /* locked: one build at a time */
} shelf;

/* Makes the store if need be, and waits for any other build to end. */
MUST_CHECK bool shelf_open(shelf *s, error *err);
void shelf_close(shelf *s);

/* An empty folder that only we can enter, for the caller to free. It replaces the last one. */
char *shelf_new_draft(const shelf *s, error *err);

/* Moves the draft to `path` in the store, replacing what is there, once it is safely on disk. */
MUST_CHECK bool shelf_keep_draft(const shelf *s, const char *path, error *err);

/* Makes the version that `manifest` describes the current one, with the files of `root`. *changed
 * is false if it was that already. */
MUST_CHECK bool shelf_publish(const shelf *s, const json_t *manifest, const char *root,
                              bool *changed, error *err);

/* The same for a version that is there. changed may be NULL. */
MUST_CHECK bool shelf_make_current(const shelf *s, const char *name, const char *version,
                                   bool *changed, error *err);

/* Fails if `word`, a name or alias of the template `name`, already means another template. */
MUST_CHECK bool shelf_check_free(const char *word, const char *name, error *err);

/* Leaves the template with no current version. */
MUST_CHECK bool shelf_withdraw(const shelf *s, const char *name, error *err);

/* Removes the layers that no current version was made from, and the versions that are neither
 * current, nor the one before, nor pinned. */
void shelf_prune(const shelf *s);
