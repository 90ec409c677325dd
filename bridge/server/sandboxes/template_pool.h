/* The template versions in use. One is kept warm from its first start until no sandbox has had
 * processes of it for a while, or until it has been replaced and no sandbox uses it. */
#pragma once

#include "isolation/isolation.h"

#include <uv.h>

typedef struct template_pool template_pool;
typedef struct pooled_template pooled_template;

template_pool *template_pool_new(isolation *iso);

/* Calls pooled_template_touch for each version of which a sandbox has processes. */
typedef void template_census(void *data);

/* From now on, cools the versions that nothing has touched for idle_s; 0 is the default. */
void template_pool_cool_idle(template_pool *pool, uv_loop_t *loop, uint32_t idle_s,
                             template_census *census, void *data);

/* Warms a template up, and exempts its current version from that. */
MUST_CHECK bool template_pool_preload(template_pool *pool, const char *name, error *err);

/* One version, by its folder. Release the result. */
pooled_template *template_pool_get_version(template_pool *pool, const char *dir, error *err);

/* Accepts NULL. */
void pooled_template_release(pooled_template *entry);

/* Getting a version does this too. */
void pooled_template_touch(pooled_template *entry);

const template *pooled_template_get(const pooled_template *entry);
