#include "server/sandboxes/private.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/id.h"
#include "base/log.h"
#include "server/sandboxes/expiry.h"
#include "server/sandboxes/kind_rules.h"
#include "server/sandboxes/lifecycle.h"
#include "server/sandboxes/meter.h"
#include "server/sandboxes/shortage.h"

#include <malloc.h>
#include <search.h>

enum { REMOVALS_PER_TRIM = 64 };

static int compare_ids(const void *a, const void *b)
{
    return strcmp(a, b);
}

void registry_add(sandbox *s)
{
    registry *r = s->registry;
    if (!tsearch(s, &r->sandboxes_by_id, compare_ids))
        abort();
    TAILQ_INSERT_HEAD(&r->sandboxes, s, link);
    sandbox_ref(s)->listed = true;
    expiry_schedule(s);
}

void registry_remove(sandbox *s)
{
    registry *r = s->registry;
    if (!s->listed)
        return;
    tdelete(s, &r->sandboxes_by_id, compare_ids);
    TAILQ_REMOVE(&r->sandboxes, s, link);
    s->listed = false;
    sandbox_unref(s);
    /* The allocator keeps what a crowd of sandboxes once needed, unless it is asked. */
    if (++r->removal_count % REMOVALS_PER_TRIM == 0)
        malloc_trim(0);
}

sandbox *registry_find(const registry *r, const char *id, error *err)
{
    sandbox *const *found = tfind(id, &r->sandboxes_by_id, compare_ids);
    if (!found)
        error_format(err, ERR_NOT_FOUND, "sandbox %.100s was not found", id);
    return found ? *found : NULL;
}

sandbox *registry_next(const registry *r, const sandbox *previous)
{
    return previous ? TAILQ_NEXT(previous, link) : TAILQ_FIRST(&r->sandboxes);
}

static void log_network_failure(void *data, json_t *result, const error *err)
{
    (void)result;
    if (err)
        log_error("network_not_updated", "sandbox", sandbox_id(data), "cause", err->message);
}

static void touch_templates_in_use(void *r)
{
    for (sandbox *s = NULL; (s = registry_next(r, s));)
        if (s->holds_place && s->version)
            pooled_template_touch(s->version);
}

void registry_enforce_limits(registry *r)
{
    for (sandbox *s = NULL; (s = registry_next(r, s));) {
        lifecycle_reapply_network(s, log_network_failure, s);
        if (s->state != SANDBOX_HIBERNATED && !kind_rules_check(s, NULL))
            lifecycle_hibernate(s, NULL, NULL);
    }
    shortage_watch_start(r);
    expiry_start(r);
    meter_start(r);
    template_pool_cool_idle(r->templates, r->loop, r->config->zygote_idle_s, touch_templates_in_use,
                            r);
}

const char *registry_new_id(const registry *r, char id[SANDBOX_ID_SIZE])
{
    return memcpy(id_random_hex(id, SANDBOX_ID_SIZE), r->node_id, SANDBOX_NODE_ID_LEN);
}

int64_t registry_creation_time_us(registry *r)
{
    int64_t now = clock_epoch_ns() / 1000;
    r->last_created_us = now > r->last_created_us ? now : r->last_created_us + 1;
    return r->last_created_us;
}

bool registry_preload(registry *r, const char *name, error *err)
{
    return template_pool_preload(r->templates, name, err);
}

team_list *registry_teams(const registry *r)
{
    return r->teams;
}

key_list *registry_keys(const registry *r)
{
    return r->keys;
}

audit *registry_audit(const registry *r)
{
    return r->audit;
}

ledger *registry_ledger(const registry *r)
{
    return r->ledger;
}

static int compare_teams(const void *a, const void *b)
{
    uintptr_t first = (uintptr_t)((const scope *)a)->team;
    uintptr_t second = (uintptr_t)((const scope *)b)->team;
    return (first > second) - (first < second);
}

scope *registry_scope(registry *r, team *t)
{
    scope *const *found = tfind(&(scope){.team = t}, &r->scopes_by_team, compare_teams);
    if (found)
        return *found;
    scope *sc = xalloc(sizeof *sc);
    *sc = (scope){.registry = r, .team = t};
    if (!tsearch(sc, &r->scopes_by_team, compare_teams))
        abort();
    return sc;
}

scope *registry_owner_of(registry *r, const json_t *record, error *err)
{
    team *t = team_find(r->teams, json_get_string(record, "team"), err);
    return t ? registry_scope(r, t) : NULL;
}

const registry_counts *registry_get_counts(const registry *r)
{
    return &r->counts;
}
