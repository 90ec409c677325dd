/* What a node does unasked, after each renewal of its lease: it takes in sandboxes that have lost
 * their node, stores those that are due, lets go of those that sleep, and empties the trash. */
#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "isolation/identity.h"
#include "server/cluster/members.h"
#include "server/cluster/records.h"
#include "server/cluster/templates.h"
#include "server/cluster/transfers.h"
#include "server/sandboxes/capacity.h"
#include "server/sandboxes/cluster/claims.h"
#include "server/sandboxes/cluster/residence.h"
#include "server/sandboxes/cluster/seat.h"
#include "server/sandboxes/cluster/shared.h"
#include "server/sandboxes/cluster/stay.h"
#include "server/sandboxes/disk.h"
#include "server/sandboxes/lifecycle.h"

#include <sys/param.h>

enum {
    STORED_AT_ONCE = 3,
    CLAIMED_AT_ONCE = 16,
    SWEPT_AT_ONCE = 32,
    MAX_OPERATIONS = 64,
    /* A paused sandbox is often resumed at once, and one that is only looked at needs no node. */
    SETTLING_MS = 5000,
    RETRY_MS = 5000,
    TIDY_MS = 10 * 60 * 1000,
    CROWD = IDENTITY_SLOT_COUNT * 3 / 4,
};

#define LEAST_FREE_BYTES (2 * GIB)

static json_t *describe_load(void *data)
{
    const registry *r = data;
    bool is_short;
    bool has_room = capacity_check_room(r, &is_short, NULL);
    return json_pack("{si si sb}", "places", r->counts.places, "taken", r->counts.places_taken,
                     "is_short", !has_room || is_short);
}

static bool is_due_for_storing(const sandbox *s, int64_t now_ms)
{
    const struct stay *stay = s->stay;
    if (stay->is_current || stay->is_away || stay->is_storing)
        return false;
    if (s->state != SANDBOX_PAUSED)
        return !s->watch || stay->stores_at_ms <= now_ms;
    return json_get_integer(stay->in_bucket, "stored_ms", 0) <= s->state_since_ms &&
           (stay->stores_at_ms <= now_ms || s->state_since_ms + SETTLING_MS <= clock_epoch_ms());
}

static void on_restarted(void *data, json_t *result, const error *err)
{
    (void)result;
    sandbox *s = data;
    if (!err || s->state == SANDBOX_KILLED || s->stay->has_moved)
        return;
    log_warning("sandbox_not_restarted", "sandbox", s->id, "cause", err->message);
    s->stay->retry_ms = clock_monotonic_ms() + RETRY_MS;
    /* Another node has room for it, or its volumes. */
    if (err->code == ERR_BUSY || (err->code == ERR_OUTAGE && !s->stay->is_away))
        residence_leave(s, NULL, NULL);
}

/* One whose retention has run out was taken in to be killed. */
static bool is_worth_dropping(const sandbox *s, int64_t keep_ms)
{
    const struct stay *stay = s->stay;
    int64_t now_ms = clock_epoch_ms();
    int64_t unused_ms = clock_monotonic_ms() - stay->used_ms;
    int64_t expires_ms = sandbox_expires_ms(s);
    if (s->state != SANDBOX_HIBERNATED || (expires_ms > 0 && expires_ms <= now_ms + SETTLING_MS))
        return false;
    return stay->is_away
               ? unused_ms >= MIN(keep_ms, SETTLING_MS)
               : stay->is_current && MIN(unused_ms, now_ms - s->state_since_ms) >= keep_ms;
}

static void tend_sandbox(sandbox *s, int64_t keep_ms)
{
    const struct stay *stay = s->stay;
    int64_t now_ms = clock_monotonic_ms();
    if (!STAILQ_EMPTY(&s->operations) || stay->is_leaving || stay->retry_ms > now_ms)
        return;
    if (team_is_deleted(s->owner->team))
        lifecycle_kill(s, NULL, NULL);
    else if (s->state == SANDBOX_RUNNING && stay->is_away)
        lifecycle_ensure_running(s, on_restarted, s);
    else if (is_worth_dropping(s, keep_ms))
        residence_leave(s, NULL, NULL);
}

void node_store_those_due(registry *r)
{
    int64_t now_ms = clock_monotonic_ms();
    /* The oldest first, since the newest come to the front of the list. */
    sandbox *s = TAILQ_LAST(&r->sandboxes, sandbox_list);
    for (; s && r->node->stores < STORED_AT_ONCE; s = TAILQ_PREV(s, sandbox_list, link)) {
        if (STAILQ_EMPTY(&s->operations) && !s->stay->is_leaving && s->stay->retry_ms <= now_ms &&
            is_due_for_storing(s, now_ms))
            stay_store_in_background(s);
    }
}

static void tend_sandboxes(registry *r)
{
    size_t count = 0;
    for (const sandbox *s = NULL; (s = registry_next(r, s));)
        count++;
    bool is_crowded =
        count > CROWD || disk_free_bytes(registry_owner_of(r, NULL, NULL)) < LEAST_FREE_BYTES;
    int64_t keep_ms = cluster_get_options(cluster_of(r))->cache_s * INT64_C(1000);
    for (sandbox *s = TAILQ_LAST(&r->sandboxes, sandbox_list), *next;
         s && r->counts.operations < MAX_OPERATIONS; s = next) {
        next = TAILQ_PREV(s, sandbox_list, link);
        tend_sandbox(s, is_crowded ? MIN(keep_ms, SETTLING_MS) : keep_ms);
    }
}

static void on_claimed(void *data, json_t *rows, const error *err)
{
    (void)err;
    registry *r = data;
    r->node->is_claiming = false;
    if (json_array_size(rows) > 0 && cluster_phase(cluster_of(r)) == NODE_SERVING)
        tend_sandboxes(r);
}

static void claim(registry *r, bool has_orphans)
{
    bool is_short;
    bool is_wanted = has_orphans && cluster_phase(cluster_of(r)) == NODE_SERVING &&
                     capacity_check_room(r, &is_short, NULL) &&
                     r->counts.operations < MAX_OPERATIONS;
    if (r->node->is_claiming || !(is_wanted || r->node->is_unsure))
        return;
    r->node->is_claiming = true;
    uint32_t limit = MIN(CLAIMED_AT_ONCE, r->counts.places - r->counts.places_taken);
    claims_run(r, QUERY_FOR_UPKEEP, TAKE_VALUE(r->node->is_unsure, false) ? "own" : "claim",
               json_pack("{si}", "limit", limit), on_claimed, r);
}

static void on_tidied(void *data, json_t *rows, const error *err)
{
    (void)err;
    for (size_t i = 0; i < json_array_size(rows); i++)
        cluster_sweep(data, json_get_string(json_array_get(rows, i), "holder"), NULL);
}

static void tidy(registry *r, bool has_trash)
{
    cluster *c = cluster_of(r);
    if (!(has_trash && cluster_has_spare_workers(c)) &&
        r->node->tidies_at_ms > clock_monotonic_ms())
        return;
    r->node->tidies_at_ms = clock_monotonic_ms() + TIDY_MS;
    int64_t kept_ms = cluster_get_options(c)->audit_days * INT64_C(24) * 3600 * 1000;
    json_int_t before_us = MAX(clock_epoch_ms() - kept_ms, 0) * 1000;
    cluster_query(c, QUERY_FOR_UPKEEP, "tidy",
                  json_pack("{sI si}", "audit_before_us", before_us, "limit", SWEPT_AT_ONCE),
                  on_tidied, c);
}

static void on_renewed(void *data, const json_t *news)
{
    registry *r = data;
    cluster *c = cluster_of(r);
    if (cluster_templates_are_due(c)) {
        AUTO_JSON json_t *catalog = isolation_template_catalog(r->config->isolation, NULL);
        if (catalog)
            cluster_share_templates(c, catalog);
    }
    claim(r, json_is_true(json_object_get(news, "has_orphans")));
    node_store_those_due(r);
    for (team *t = NULL; (t = team_next(r->teams, t));)
        seat_tend(registry_scope(r, t));
    if (cluster_phase(c) != NODE_SERVING)
        return;
    tend_sandboxes(r);
    tidy(r, json_is_true(json_object_get(news, "has_trash")));
}

static void on_addresses(void *data)
{
    registry *r = data;
    json_t *closed = cluster_addresses(cluster_of(r));
    json_decref(TAKE_VALUE(r->node->closed, closed));
    for (sandbox *s = NULL; (s = registry_next(r, s));) {
        if (s->watch)
            lifecycle_reapply_network(s, NULL, NULL);
    }
}

void node_open(registry *r)
{
    cluster *c = cluster_of(r);
    r->store = cluster_store(c);
    snprintf(r->node_id, sizeof r->node_id, "%s", cluster_node_id(c));
    snprintf(r->seal_key, sizeof r->seal_key, "%s", cluster_key(c));
    r->node = xalloc(sizeof *r->node);
    *r->node = (struct node){json_object(), .closed = cluster_addresses(c)};
    cluster_hooks *hooks = cluster_get_hooks(c);
    hooks->registry = r;
    hooks->describe_load = describe_load;
    hooks->on_renewed = on_renewed;
    hooks->on_addresses = on_addresses;
}

bool node_finish_opening(registry *r, error *err)
{
    AUTO_JSON json_t *seats = store_load(r->store, RECORD_KIND_SEAT, err);
    const char *id;
    json_t *record;
    json_object_foreach (seats, id, record) {
        if (!seat_take(r, id, record, err))
            return false;
    }
    shared_watch(r);
    return seats != NULL;
}
