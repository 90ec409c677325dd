/* The template versions in use. One is kept warm from its first start until it has been replaced
 * and no sandbox uses it. */
#pragma once

#include "isolation/isolation.h"

typedef struct template_pool template_pool;
typedef struct pooled_template pooled_template;

template_pool *template_pool_new(isolation *iso);

/* The current version of a template, by name or alias; or one version, by its folder.
 * Release the result. */
pooled_template *template_pool_get(template_pool *pool, const char *name, error *err);
pooled_template *template_pool_get_version(template_pool *pool, const char *dir, error *err);

/* Accepts NULL. */
void pooled_template_release(pooled_template *entry);

const template *pooled_template_get(const pooled_template *entry);
