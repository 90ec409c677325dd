/* A template's source: the file template.yaml, checked. docs/reference/templates.md describes its
 * keys. */
#pragma once

#include "base/error.h"
#include "base/span.h"

#include <jansson.h>

enum { RECIPE_FORMAT = 1, RECIPE_MAX_LEN = 1024 * 1024 };

typedef struct recipe recipe;

/* `path` names the file in messages, and its folder is where relative paths start. */
recipe *recipe_parse(span text, const char *path, error *err);

/* Reads a recipe's file, or the template.yaml of a folder. A folder that has a Dockerfile in its
 * place gives a recipe with just that as its `image`. */
recipe *recipe_load(const char *path, error *err);
void recipe_free(recipe *r);

static inline void recipe_release(recipe **r)
{
    recipe_free(TAKE(*r));
}

#define AUTO_RECIPE AUTO(recipe_release)

/* The name of the folder's Dockerfile, or NULL. */
const char *recipe_find_dockerfile(const char *dir);
/* The same for the folder of a recipe that names no root. */
const char *recipe_unused_dockerfile(const recipe *r);

/* The value of a top-level key, or NULL. */
json_t *recipe_get(const recipe *r, const char *key);
const char *recipe_text(const recipe *r, const char *key);

/* The real path of what `name` refers to from the recipe's folder. */
char *recipe_find(const recipe *r, const char *name, error *err);
/* The same, but it must lie in that folder, so that no recipe can copy the host's files. */
char *recipe_find_inside(const recipe *r, const char *name, error *err);

/* Puts the file, the line and the key in front of err, and returns false. `item` is an item of the
 * list or a key of the mapping at `key`, or NULL. */
bool recipe_blame(const recipe *r, const char *key, const char *item, error *err);
