/* What to build: a recipe together with what it inherits from its parent and from the defaults. */
#pragma once

#include "builder/image.h"
#include "builder/recipe.h"
#include "templates/template.h"

typedef struct {
    const recipe *recipe;
    const template *parent; /* NULL if it extends none */
    const char *python;     /* the host's interpreter to copy */
    bool borrows_host;
    bool on_image;       /* its root, or its parent's, was made from an image */
    image *image;        /* the recipe's own, or NULL */
    char *furniture;     /* the folder of what is added to that image, once it is made */
    json_t *default_env; /* for installers, whose results must not depend on the recipe's `env` */
    json_t *env;
    json_t *preload;
    json_t *kernels;  /* by language: those that this recipe adds or replaces */
    json_t *packages; /* the recipe's and its kernels' */
    json_t *npm;
    json_t *kernel_setups; /* their set-up commands, which run before the recipe's */
} plan;

/* Fills a zeroed plan, which borrows the arguments. Release it even after a failure. */
MUST_CHECK bool plan_make(plan *p, const recipe *source, const template *parent, const char *python,
                          error *err);

/* Puts the environment that image/adapt/adopt.c chose in the place of the defaults. */
void plan_use_image_env(plan *p, const json_t *env);
void plan_release(plan *p);

/* The path of a file in templates/common, for the caller to free. */
char *plan_common_path(const char *name);
