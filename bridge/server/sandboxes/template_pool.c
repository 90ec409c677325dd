#include "server/sandboxes/template_pool.h"

#include "base/alloc.h"

#include <sys/queue.h>

enum { DEFAULT_IDLE_S = 300, REVIEWS_PER_IDLE_TIME = 5 };

struct pooled_template {
    LIST_ENTRY(pooled_template) link;
    template_pool *pool;
    template *version;
    unsigned users;
    unsigned idle_reviews;
};

struct template_pool {
    LIST_HEAD(, pooled_template) entries;
    isolation *isolation;
    json_t *preloaded; /* a set of names */
    uv_timer_t timer;
    template_census *census;
    void *census_data;
};

template_pool *template_pool_new(isolation *iso)
{
    template_pool *pool = xalloc(sizeof *pool);
    pool->isolation = iso;
    return pool;
}

static bool is_current(const pooled_template *entry)
{
    AUTO_FREE char *current =
        isolation_find_template(entry->pool->isolation, template_name(entry->version), NULL);
    return current && strcmp(current, template_dir(entry->version)) == 0;
}

static void cool(pooled_template *entry)
{
    isolation_cool(entry->pool->isolation, entry->version);
    if (entry->users > 0)
        return;
    LIST_REMOVE(entry, link);
    template_free(entry->version);
    free(entry);
}

static void drop_if_obsolete(pooled_template *entry)
{
    if (entry->users == 0 && !is_current(entry))
        cool(entry);
}

static void review(uv_timer_t *timer)
{
    template_pool *pool = timer->data;
    pool->census(pool->census_data);
    for (pooled_template *entry = LIST_FIRST(&pool->entries), *next; entry; entry = next) {
        next = LIST_NEXT(entry, link);
        if (++entry->idle_reviews > REVIEWS_PER_IDLE_TIME &&
            !(json_object_get(pool->preloaded, template_name(entry->version)) && is_current(entry)))
            cool(entry);
    }
}

void template_pool_cool_idle(template_pool *pool, uv_loop_t *loop, uint32_t idle_s,
                             template_census *census, void *data)
{
    pool->census = census;
    pool->census_data = data;
    uint64_t interval_ms = (uint64_t)(idle_s ?: DEFAULT_IDLE_S) * 1000 / REVIEWS_PER_IDLE_TIME;
    uv_timer_init(loop, &pool->timer);
    pool->timer.data = pool;
    uv_timer_start(&pool->timer, review, interval_ms, interval_ms);
}

bool template_pool_preload(template_pool *pool, const char *name, error *err)
{
    AUTO_FREE char *dir = isolation_find_template(pool->isolation, name, err);
    pooled_template *entry = dir ? template_pool_get_version(pool, dir, err) : NULL;
    if (!entry)
        return false;
    pool->preloaded = pool->preloaded ?: json_object();
    json_object_set_new(pool->preloaded, template_name(entry->version), json_true());
    bool is_warm = isolation_warm(pool->isolation, entry->version, err);
    pooled_template_release(entry);
    return is_warm;
}

pooled_template *template_pool_get_version(template_pool *pool, const char *dir, error *err)
{
    pooled_template *entry;
    LIST_FOREACH (entry, &pool->entries, link) {
        if (strcmp(template_dir(entry->version), dir) == 0) {
            entry->users++;
            pooled_template_touch(entry);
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

void pooled_template_release(pooled_template *entry)
{
    if (!entry)
        return;
    entry->users--;
    drop_if_obsolete(entry);
}

void pooled_template_touch(pooled_template *entry)
{
    entry->idle_reviews = 0;
}

const template *pooled_template_get(const pooled_template *entry)
{
    return entry->version;
}
