#include "server/sandboxes/template_pool.h"

#include "base/alloc.h"

#include <sys/queue.h>

struct pooled_template {
    LIST_ENTRY(pooled_template) link;
    template_pool *pool;
    template *version;
    unsigned users;
};

struct template_pool {
    LIST_HEAD(, pooled_template) entries;
    isolation *isolation;
};

template_pool *template_pool_new(isolation *iso)
{
    template_pool *pool = xalloc(sizeof *pool);
    pool->isolation = iso;
    return pool;
}

static void drop_if_obsolete(pooled_template *entry)
{
    if (entry->users > 0)
        return;
    isolation *iso = entry->pool->isolation;
    AUTO_FREE char *current = isolation_find_template(iso, template_name(entry->version), NULL);
    if (current && strcmp(current, template_dir(entry->version)) == 0)
        return;
    LIST_REMOVE(entry, link);
    isolation_cool(iso, entry->version);
    template_free(entry->version);
    free(entry);
}

pooled_template *template_pool_get_version(template_pool *pool, const char *dir, error *err)
{
    pooled_template *entry;
    LIST_FOREACH (entry, &pool->entries, link) {
        if (strcmp(template_dir(entry->version), dir) == 0) {
            entry->users++;
            return entry;
        }
    }
    template *version = isolation_open_template(pool->isolation, dir, err);
    if (!version)
        return NULL;
    for (pooled_template *old = LIST_FIRST(&pool->entries), *next; old; old = next) {
        next = LIST_NEXT(old, link);
        drop_if_obsolete(old);
    }
    entry = xalloc(sizeof *entry);
    *entry = (pooled_template){.pool = pool, .version = version, .users = 1};
    LIST_INSERT_HEAD(&pool->entries, entry, link);
    return entry;
}

pooled_template *template_pool_get(template_pool *pool, const char *name, error *err)
{
    AUTO_FREE char *dir = isolation_find_template(pool->isolation, name, err);
    return dir ? template_pool_get_version(pool, dir, err) : NULL;
}

void pooled_template_release(pooled_template *entry)
{
    if (!entry)
        return;
    entry->users--;
    drop_if_obsolete(entry);
}

const template *pooled_template_get(const pooled_template *entry)
{
    return entry->version;
}
