/* A node's end. Each sandbox in turn has its new requests held back, and moves once those under way
 * have ended. One that stays busy is served a while longer, and holds back only new cells. */
#include "base/alloc.h"
#include "base/log.h"
#include "protocol/supervisor.h"
#include "server/api/cluster/private.h"
#include "server/builds/build.h"
#include "server/builds/catalog.h"
#include "server/cluster/members.h"
#include "server/cluster/queries.h"
#include "server/cluster/records.h"
#include "server/cluster/templates.h"
#include "server/sandboxes/cluster/residence.h"
#include "server/sandboxes/cluster/seat.h"

enum {
    TICK_MS = 25,
    MOVED_AT_ONCE = 8,
    HOLD_MS = 1000,
    REST_MS = 1000,
    RETRY_MS = 5000,
    /* Kubernetes goes on sending callers for a moment. */
    LEAST_MS = 2000,
};

typedef struct {
    router *router;
    sandbox *sandbox; /* NULL if this one is free */
    uint64_t holds_until_ms;
    bool is_waiting; /* for an answer, or for the move */
} mover;

struct drain {
    uv_timer_t timer;
    uint64_t began_ms;
    mover movers[MOVED_AT_ONCE];
    json_t *resting; /* until when, by sandbox */
    bool is_telling; /* the database and the others, of its next phase */
    void (*done)(void *data, bool is_whole);
    void *data;
};

static uint64_t now_ms(const router *r)
{
    return uv_now(r->api->loop);
}

static uint64_t limit_ms(const router *r)
{
    return cluster_get_options(r->cluster)->drain_s * UINT64_C(1000);
}

/* The other half of the time is for the moves. */
static bool has_patience(const router *r)
{
    return now_ms(r) < r->drain->began_ms + limit_ms(r) / 2;
}

/* A watch never ends, and under gVisor a cell's or a command's stream follows its sandbox. */
static bool can_be_left(const http_request *http, const sandbox *s)
{
    span path = span_of(http_path(http));
    return http_status(http) != 0 &&
           (span_starts_with(path, "/filesystem.") ||
            (sandbox_saves_memory(s) &&
             (span_starts_with(path, "/execut") || span_starts_with(path, "/process."))));
}

/* s is NULL if the subject is no sandbox. */
static bool has_requests(const router *r, const void *subject, const sandbox *s)
{
    const http_request *http = NULL;
    while ((http = http_server_next_request(r->server, http)) &&
           (http_subject(http) != subject || (s && can_be_left(http, s))))
        ;
    return http != NULL;
}

static void let_go(mover *m, gate left, uint64_t rest_ms)
{
    router *r = m->router;
    const char *id = sandbox_id(m->sandbox);
    json_object_set_new(r->gates, id, json_integer(left));
    json_object_set_new(r->drain->resting, id,
                        json_integer((json_int_t)now_ms(r) + (json_int_t)rest_ms));
    sandbox_unref(m->sandbox);
    *m = (mover){0};
}

static void on_left(void *data, json_t *result, const error *err)
{
    (void)result;
    let_go(data, GATE_OPEN, err ? RETRY_MS : 0);
}

static void move_if_idle(void *data, json_t *activity, const error *err)
{
    (void)err;
    mover *m = data;
    if (json_is_true(json_object_get(activity, "busy")))
        m->is_waiting = false;
    else if (residence_is_leaving(m->sandbox))
        let_go(m, GATE_OPEN, 0);
    else
        residence_leave(m->sandbox, on_left, m);
}

static void try_to_move(mover *m)
{
    const router *r = m->router;
    sandbox *s = m->sandbox;
    if (has_patience(r) && now_ms(r) > m->holds_until_ms) {
        let_go(m, GATE_CELLS, REST_MS);
        return;
    }
    if (has_patience(r) && has_requests(r, s, s))
        return;
    m->is_waiting = true;
    AUTO_JSON json_t *call = json_pack("{ss}", "op", OP_ACTIVITY);
    if (has_patience(r) && sandbox_is_ready(s) && !sandbox_saves_memory(s))
        sandbox_call(s, SANDBOX_SUPERVISOR, call, HOLD_MS, move_if_idle, m);
    else
        move_if_idle(m, NULL, NULL);
}

/* A build kills its steps' sandboxes itself. */
static bool is_next(const router *r, const sandbox *s)
{
    return !residence_is_leaving(s) &&
           json_get_integer(r->gates, sandbox_id(s), GATE_OPEN) != GATE_ALL &&
           (uint64_t)json_get_integer(r->drain->resting, sandbox_id(s), 0) <= now_ms(r) &&
           !(has_patience(r) && catalog_is_step(sandbox_get_settings(s)));
}

/* The one that has waited longest for its turn, so that busy ones do not keep the others
 * from it. */
static sandbox *next_to_move(const router *r)
{
    sandbox *found = NULL;
    int64_t earliest_ms = INT64_MAX;
    for (sandbox *s = NULL; earliest_ms > 0 && (s = registry_next(r->api->registry, s));) {
        int64_t turn_ms = json_get_integer(r->drain->resting, sandbox_id(s), 0);
        if (turn_ms < earliest_ms && is_next(r, s)) {
            found = s;
            earliest_ms = turn_ms;
        }
    }
    return found;
}

static void move_sandboxes(router *r)
{
    for (mover *m = r->drain->movers; m < r->drain->movers + MOVED_AT_ONCE; m++) {
        sandbox *s = m->sandbox ? NULL : next_to_move(r);
        if (s) {
            *m = (mover){r, sandbox_ref(s), .holds_until_ms = now_ms(r) + HOLD_MS};
            json_object_set_new(r->gates, sandbox_id(s), json_integer(GATE_ALL));
        }
        if (m->sandbox && !m->is_waiting)
            try_to_move(m);
    }
}

/* Gives whether no team's volumes are left. */
static bool move_volumes(router *r)
{
    const scope *everything = registry_owner_of(r->api->registry, NULL, NULL);
    bool are_gone = true;
    for (scope *sc = NULL; (sc = scope_next_team(everything, sc));) {
        bool can_go = !seat_is_in_use(sc);
        if (can_go && seat_is_here(sc, SEAT_VOLUMES)) {
            AUTO_JSON json_t *id = seat_id(sc, SEAT_VOLUMES);
            json_object_set_new(r->gates, json_string_value(id), json_integer(GATE_ALL));
            can_go = !has_patience(r) || !has_requests(r, sc, NULL);
        }
        are_gone &= can_go && seat_leave(sc);
    }
    return are_gone;
}

static bool is_building(const router *r)
{
    const scope *everything = registry_owner_of(r->api->registry, NULL, NULL);
    const build *b = NULL;
    while ((b = build_next_seen(r->api->builds, everything, b)) &&
           build_get(b)->status != BUILD_BUILDING)
        ;
    return b && has_patience(r);
}

static void on_told(void *data, const error *err)
{
    (void)err;
    ((router *)data)->drain->is_telling = false;
}

static void tell_others(void *data, const error *err)
{
    (void)err;
    broadcast_tell(data, NODE_ROUTE_RENEW, on_told, data);
}

static void enter_phase(router *r, node_phase phase)
{
    r->drain->is_telling = true;
    cluster_set_phase(r->cluster, phase);
    cluster_renew(r->cluster, tell_others, r);
}

static void on_seats_left(void *data, json_t *rows, const error *err)
{
    (void)rows;
    if (err)
        on_told(data, err);
    else
        enter_phase(data, NODE_EMPTY);
}

static void finish(router *r, bool is_whole)
{
    cluster_end_lease(r->cluster);
    r->drain->done(r->drain->data, is_whole);
}

static void on_forgotten(void *data, const error *err)
{
    (void)err;
    finish(data, true);
}

static void on_row_removed(void *data, json_t *rows, const error *err)
{
    (void)rows, (void)err;
    broadcast_tell(data, NODE_ROUTE_RENEW, on_forgotten, data);
}

static void leave(router *r, bool is_exiting)
{
    r->drain->is_telling = true;
    if (is_exiting)
        cluster_stop_renewing(r->cluster);
    cluster_flush(r->cluster);
    cluster_query(r->cluster, QUERY_FOR_UPKEEP, "leave",
                  json_pack("{sb}", "is_exiting", is_exiting),
                  is_exiting ? on_row_removed : on_seats_left, r);
}

/* A stream that never ends must not keep the others waiting for this node's lease. */
static void tick(uv_timer_t *timer)
{
    router *r = timer->data;
    struct drain *d = r->drain;
    uint64_t spent_ms = now_ms(r) - d->began_ms;
    if (spent_ms >= limit_ms(r)) {
        finish(r, residence_is_empty(r->api->registry) && cluster_phase(r->cluster) == NODE_EMPTY);
        return;
    }
    move_sandboxes(r);
    if (!move_volumes(r) || d->is_telling || !residence_is_empty(r->api->registry) ||
        is_building(r))
        return;
    if (cluster_phase(r->cluster) == NODE_DRAINING)
        leave(r, false);
    else if (cluster_has_shared_templates(r->cluster) && spent_ms >= LEAST_MS &&
             (!http_server_next_request(r->server, NULL) || spent_ms + HOLD_MS >= limit_ms(r)))
        leave(r, true);
}

void router_drain(router *r, void (*done)(void *data, bool is_whole), void *data)
{
    if (r->drain)
        return;
    log_info("drain_started", "node", cluster_node_id(r->cluster));
    struct drain *d = r->drain = xalloc(sizeof *d);
    *d =
        (struct drain){.began_ms = now_ms(r), .resting = json_object(), .done = done, .data = data};
    enter_phase(r, NODE_DRAINING);
    uv_timer_init(r->api->loop, &d->timer);
    d->timer.data = r;
    uv_timer_start(&d->timer, tick, TICK_MS, TICK_MS);
}
