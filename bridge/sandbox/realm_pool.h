/* The template versions in use, each with the realm that starts its sandboxes. A realm is made when
 * first needed, and ended once its version has been replaced and no sandbox uses it. */
#pragma once

#include "sandbox/template/template.h"

typedef struct realm_pool realm_pool;
typedef struct pooled_realm pooled_realm;

/* Keepers log to a file in state_dir. */
realm_pool *realm_pool_new(const char *state_dir, bool with_zygotes, error *err);

/* Lets every keeper end once its last sandbox has. Nothing can be launched afterwards. */
void realm_pool_release_keepers(realm_pool *pool);

/* Blocks until no keeper started for state_dir, by any server, is left. */
bool realm_pool_await_keepers(const char *state_dir, int timeout_ms);

/* The current version of a template, by name or alias; or one version, by its folder.
 * Release the result. */
pooled_realm *realm_pool_get(realm_pool *pool, const char *name, error *err);
pooled_realm *realm_pool_get_version(realm_pool *pool, const char *dir, error *err);

/* Accepts NULL. */
void pooled_realm_release(pooled_realm *entry);

const template *pooled_realm_template(const pooled_realm *entry);

/* Starts the keeper, unless it runs. */
bool pooled_realm_warm(pooled_realm *entry, error *err);

/* As realm_launch, but replaces a keeper that has gone. */
int pooled_realm_launch(pooled_realm *entry, error *err);
