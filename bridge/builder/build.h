/* Builds a template from its recipe, with progress on standard error. */
#pragma once

#include "templates/template.h"

typedef struct {
    const char *python; /* the host's interpreter, for a template that extends none */
    bool fresh;         /* install and set up again, though nothing has changed */
} build_options;

/* `source` is a recipe's folder, or the name of a shipped template. What it extends is built first.
 * Returns the current version. After a failure, the one before is still current. */
template *build_template(const char *source, const build_options *options, error *err);

/* By name or alias. Sandboxes and snapshots keep their versions, until a later build or deletion
 * finds those unused. */
MUST_CHECK bool build_delete_template(const char *name, error *err);

/* The folder of a shipped template's recipe, for the caller to free; NULL if there is none. */
char *build_find_shipped(const char *name);
