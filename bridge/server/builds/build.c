#include "server/builds/build.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "server/builds/catalog.h"
#include "server/builds/runner.h"
#include "server/sandboxes/capacity.h"
#include "server/sandboxes/lifecycle.h"

#include <sys/param.h>
#include <sys/queue.h>

enum {
    MAX_TAGS = 32,
    MAX_RUNNING_PER_TEAM = 20,
    MAX_KEPT_PER_TEAM = 100,
    KEPT_S = 3600,
    SWEEP_INTERVAL_MS = 10 * 60 * 1000,
};

struct build {
    build_facts facts;
    TAILQ_ENTRY(build) link;
    build_list *list;
    json_t *names;
    json_t *steps; /* the ids of the cached steps that it keeps */
    runner *runner;
    bool is_dropped; /* so it goes as soon as its runner has ended */
};

struct build_list {
    uv_loop_t *loop;
    TAILQ_HEAD(, build) builds; /* newest first */
    upload_list *uploads;
    uv_timer_t sweep_timer;
};

static void forget(build *b)
{
    TAILQ_REMOVE(&b->list->builds, b, link);
    free(b->facts.name);
    json_decref(b->facts.tags);
    build_log_free(b->facts.log);
    json_decref(b->names);
    json_decref(b->steps);
    free(b);
}

void build_list_prune(build_list *list, const scope *owner)
{
    AUTO_JSON json_t *kept = json_object();
    for (const build *b = TAILQ_FIRST(&list->builds); b; b = TAILQ_NEXT(b, link)) {
        for (size_t i = 0; b->facts.owner == owner && i < json_array_size(b->steps); i++)
            json_object_set_new(kept, json_string_value(json_array_get(b->steps, i)), json_true());
    }
    catalog_prune_steps(owner, kept);
}

/* One that waits may be waiting for an upload, for which E2B's SDKs allow an hour. */
static bool is_due(const build *b)
{
    int64_t since_us = b->facts.finished_us ?: b->facts.created_us + KEPT_S * INT64_C(1000000);
    return !b->runner && clock_epoch_ms() - since_us / 1000 > KEPT_S * INT64_C(1000);
}

static void sweep(uv_timer_t *timer)
{
    build_list *list = timer->data;
    upload_list_expire(list->uploads, NULL);
    for (build *b = TAILQ_FIRST(&list->builds), *next; b; b = next) {
        next = TAILQ_NEXT(b, link);
        const scope *owner = b->facts.owner;
        if (is_due(b)) {
            forget(b);
            build_list_prune(list, owner);
        }
    }
}

build_list *build_list_new(uv_loop_t *loop, scope *everything)
{
    build_list *list = xalloc(sizeof *list);
    list->loop = loop;
    TAILQ_INIT(&list->builds);
    list->uploads = upload_list_new(scope_config(everything)->state_dir);
    for (sandbox *s = scope_next(everything, NULL), *next; s; s = next) {
        next = scope_next(everything, s);
        if (catalog_is_step(sandbox_get_settings(s)))
            lifecycle_kill(s, NULL, NULL);
    }
    AUTO_JSON json_t *pruned_teams = json_object();
    for (const snapshot *snap = NULL; (snap = snapshot_next(everything, snap));) {
        const char *name = team_name(scope_team(snapshot_owner(snap)));
        if (!json_object_get(pruned_teams, name) && !scope_config(everything)->cluster)
            build_list_prune(list, snapshot_owner(snap));
        json_object_set_new(pruned_teams, name, json_true());
    }
    uv_timer_init(loop, &list->sweep_timer);
    list->sweep_timer.data = list;
    uv_timer_start(&list->sweep_timer, sweep, SWEEP_INTERVAL_MS, SWEEP_INTERVAL_MS);
    return list;
}

upload_list *build_list_uploads(build_list *list)
{
    return list->uploads;
}

json_t *build_tagged_names(const scope *owner, const char *name, const json_t *tags, error *err)
{
    if (json_array_size(tags) == 0 || json_array_size(tags) > MAX_TAGS) {
        error_format(err, ERR_INVALID, "a request can have from 1 to %d tags", MAX_TAGS);
        return NULL;
    }
    AUTO_JSON json_t *names = json_array();
    for (size_t i = 0; i < json_array_size(tags); i++) {
        AUTO_FREE char *whole =
            xasprintf("%s:%s", name, json_string_value(json_array_get(tags, i)));
        if (!snapshot_check_name(owner, whole, err))
            return NULL;
        const snapshot *namesake = snapshot_find(owner, whole);
        if (namesake && !catalog_build_id(namesake)) {
            error_format(err, ERR_CONFLICT, "%s is the name of a snapshot", whole);
            return NULL;
        }
        json_array_append_new(names, json_string(whole));
    }
    return TAKE(names);
}

/* Forgets the team's oldest build, if it has too many. */
static void make_room(build_list *list, const scope *owner)
{
    size_t count = 0;
    build *oldest = NULL;
    for (build *b = TAILQ_FIRST(&list->builds); b; b = TAILQ_NEXT(b, link)) {
        count += b->facts.owner == owner;
        oldest = b->facts.owner == owner && !b->runner ? b : oldest;
    }
    if (oldest && count >= MAX_KEPT_PER_TEAM)
        forget(oldest);
}

/* E2B's SDKs ask for two processors and 1 GiB unless told otherwise, on any host. */
static bool fit_limits(const scope *owner, sandbox_limits *limits, bool *are_dropped, error *err)
{
    const host_abilities *host = &scope_config(owner)->host;
    limits->cpu_count = MIN(limits->cpu_count, host->cpu_count);
    if (capacity_check_limits(host, limits, err))
        return true;
    *are_dropped = err->code == ERR_UNSUPPORTED;
    limits->cpu_count = limits->memory_mb = 0;
    return *are_dropped;
}

build *build_new(build_list *list, scope *owner, const char *name, json_t *tags,
                 sandbox_limits limits, error *err)
{
    bool are_limits_dropped = false;
    AUTO_JSON json_t *names = build_tagged_names(owner, name, tags, err);
    if (!names || !fit_limits(owner, &limits, &are_limits_dropped, err))
        return NULL;
    make_room(list, owner);
    build *b = xalloc(sizeof *b);
    *b = (build){.list = list, .names = TAKE(names), .steps = json_array()};
    b->facts = (build_facts){.owner = owner,
                             .name = xstrdup(name),
                             .tags = json_incref(tags),
                             .limits = limits,
                             .created_us = clock_epoch_ns() / 1000,
                             .log = build_log_new()};
    id_uuid(b->facts.id);
    if (are_limits_dropped)
        build_log_say(b->facts.log, BUILD_LOG_WARN,
                      "This bridge has no cgroup of its own, so its default limits on processors "
                      "and memory apply.");
    TAILQ_INSERT_HEAD(&list->builds, b, link);
    return b;
}

build *build_next(const build_list *list, const scope *owner, const char *name,
                  const build *previous)
{
    build *b = previous ? TAILQ_NEXT(previous, link) : TAILQ_FIRST(&list->builds);
    while (b && (b->facts.owner != owner || b->is_dropped || strcmp(b->facts.name, name) != 0))
        b = TAILQ_NEXT(b, link);
    return b;
}

build *build_next_seen(const build_list *list, const scope *sc, const build *previous)
{
    build *b = previous ? TAILQ_NEXT(previous, link) : TAILQ_FIRST(&list->builds);
    while (b && (b->is_dropped || !scope_sees(sc, b->facts.owner)))
        b = TAILQ_NEXT(b, link);
    return b;
}

/* Of the builds that failed, only a template's last keeps its steps, for the next attempt. */
static void on_ended(void *data, const error *err)
{
    build *b = data;
    build_facts *facts = &b->facts;
    build_list *list = b->list;
    const scope *owner = facts->owner;
    b->runner = NULL;
    facts->status = err ? BUILD_ERROR : BUILD_READY;
    facts->finished_us = clock_epoch_ns() / 1000;
    if (err) {
        facts->failure = *err;
        error_prefix(&facts->failure, "step %s failed", build_log_step(facts->log));
        build_log_say(facts->log, BUILD_LOG_ERROR, "%s", facts->failure.message);
    } else {
        build_log_say(facts->log, BUILD_LOG_INFO, "Built %s.", facts->name);
    }
    log_info("build_ended", "build", facts->id, "status", build_status_name(facts->status));
    for (build *each = NULL; (each = build_next(list, owner, facts->name, each));) {
        if (!each->runner && (each != b || !err))
            json_array_clear(each->steps);
    }
    if (b->is_dropped)
        forget(b);
    build_list_prune(list, owner);
}

static bool check_start(const build *b, error *err)
{
    if (b->facts.status != BUILD_WAITING)
        return error_set(err, ERR_CONFLICT, "build %s has been started already", b->facts.id);
    size_t running = 0;
    for (const build *each = TAILQ_FIRST(&b->list->builds); each; each = TAILQ_NEXT(each, link))
        running += each->runner && each->facts.owner == b->facts.owner;
    return running < MAX_RUNNING_PER_TEAM ||
           error_set(err, ERR_BUSY, "a team can run %d builds at a time", MAX_RUNNING_PER_TEAM);
}

bool build_start(build *b, build_order *order, error *err)
{
    if (!check_start(b, err)) {
        build_order_free(order);
        return false;
    }
    build_facts *facts = &b->facts;
    runner_setup setup = {b->list->loop,    facts->owner, facts->id, b->names, facts->limits,
                          b->list->uploads, facts->log,   b->steps,  on_ended, b};
    facts->status = BUILD_BUILDING;
    b->runner = runner_start(&setup, order);
    return true;
}

static bool has_unfinished(const build_list *list, const scope *owner)
{
    const build *b = TAILQ_FIRST(&list->builds);
    while (b && (b->facts.owner != owner || b->facts.finished_us || b->is_dropped))
        b = TAILQ_NEXT(b, link);
    return b != NULL;
}

bool build_list_drop(build_list *list, const scope *owner, const char *name, error *err)
{
    for (build *b; (b = build_next(list, owner, name, NULL));) {
        if (!b->runner)
            forget(b);
        else if (runner_cancel(b->runner, &(error){ERR_CONFLICT, "the template was deleted"}))
            b->is_dropped = true;
        else
            return error_set(err, ERR_CONFLICT, "a build of %s is just ending: try again", name);
    }
    if (!has_unfinished(list, owner))
        upload_list_expire(list->uploads, owner);
    return true;
}

const build_facts *build_get(const build *b)
{
    return &b->facts;
}

const char *build_status_name(build_status status)
{
    return (const char *[]){"waiting", "building", "ready", "error"}[status];
}
