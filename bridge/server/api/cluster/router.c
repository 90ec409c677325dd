/* A node that has a sandbox answers for it with no further question. Any other goes by a guess, and
 * the node that it reaches asks the database if the guess was wrong. Nothing is sent twice: a
 * request waits for as long as it has been sent nowhere, and fails if its answer is lost. */
#include "base/alloc.h"
#include "server/api/cluster/journey.h"
#include "server/cluster/members.h"
#include "server/sandboxes/cluster/residence.h"

enum {
    /* Past this it stays where it is, whichever node has more room. */
    MAX_HOPS_FOR_ROOM = 3,
    KERNEL_TIMEOUT_MS = 15 * 1000,
};

static void advance(journey *j);

static void arrive(void *data, const error *err)
{
    journey *j = data;
    if (err) {
        journey_fail(j, err);
        return;
    }
    if (!j->request && node_call_is_own(j->http))
        node_routes_serve(j->router, j->http);
    else if (!j->request)
        j->head_here(j->http, j->router->api);
    else if (j->to.is_everywhere && !j->is_last_hop)
        broadcast_reply(j->request);
    else
        j->here(j->request);
    journey_free(j);
}

static void prepare_and_arrive(journey *j)
{
    const destination *to = &j->to;
    if (to->volumes)
        seat_prepare_mounts(to->seat_owner, to->volumes, arrive, j);
    else if (to->counted)
        residence_count_use(to->counted, to->counts_all, arrive, j);
    else if (to->reads_others)
        broadcast_tell(j->router, NODE_ROUTE_CATCH_UP, arrive, j);
    else if (to->gathers_before_ms > 0 && !j->is_last_hop)
        residence_gather(to->caller, to->gathers_before_ms, arrive, j);
    else
        arrive(j, NULL);
}

/* A sandbox's id begins with that of the node which made it. */
static bool forward_by_guess(journey *j, const char *id)
{
    char maker[CLUSTER_NODE_ID_SIZE];
    snprintf(maker, sizeof maker, "%s", id);
    const char *node = json_get_string(j->router->owners, id) ?: maker;
    if (!j->may_guess || journey_is_own_node(j, node) ||
        cluster_phase_of(j->router->cluster, node) == NODE_EMPTY)
        return false;
    journey_forward(j, node, json_string(id));
    return true;
}

static void follow_home(journey *j, const char *id, const char *node)
{
    if (!node)
        journey_forward_to_any(j, json_string(id));
    else if (!journey_is_own_node(j, node))
        journey_forward(j, node, json_string(id));
    else if (!TAKE_VALUE(j->has_come_home, true))
        advance(j);
    else
        journey_wait(j, "a move to end");
}

static void on_moved_on(void *data, json_t *result, const error *err)
{
    (void)result;
    journey *j = data;
    if (err)
        journey_fail(j, err);
    else
        journey_forward(j, j->node, json_string(j->to.sandbox_id));
}

static void move_on(journey *j, const char *node)
{
    sandbox *s = registry_find(j->router->api->registry, j->to.sandbox_id, NULL);
    snprintf(j->node, sizeof j->node, "%s", node);
    if (s && !residence_is_leaving(s) && !sandbox_has_supervisor(s))
        residence_leave(s, on_moved_on, j);
    else
        journey_wait(j, "a move to end");
}

static void on_seat_of_sandbox(void *data, const char *id, const char *node, const error *err)
{
    journey *j = data;
    if (err)
        journey_fail(j, err);
    else if (!node || cluster_phase_of(j->router->cluster, node) != NODE_SERVING)
        journey_wait(j, "the team's volumes");
    else if (journey_is_own_node(j, node))
        follow_home(j, id, node);
    else
        move_on(j, node);
}

static void on_fetched(void *data, json_t *result, const error *err)
{
    (void)result;
    if (err)
        journey_fail(data, err);
    else
        advance(data);
}

/* Gives true if it has started to find the sandbox a better node than this one to wake on. */
static bool wake_elsewhere(journey *j, sandbox *s)
{
    router *r = j->router;
    if (!j->to.wakes || !(sandbox_is_down(s) || sandbox_is_asleep(s)) || sandbox_has_supervisor(s))
        return false;
    if (seat_is_needed(sandbox_get_settings(s)->mounts)) {
        if (seat_is_here(sandbox_owner(s), SEAT_VOLUMES))
            return false;
        AUTO_JSON json_t *id = seat_id(sandbox_owner(s), SEAT_VOLUMES);
        residence_find(r->api->registry, residence_by_id(json_string_value(id)), on_seat_of_sandbox,
                       j);
        return true;
    }
    const char *other = j->hops < MAX_HOPS_FOR_ROOM ? cluster_choose_node(r->cluster, false) : NULL;
    if (other)
        move_on(j, other);
    return other != NULL;
}

static bool must_wait(const journey *j, const sandbox *s)
{
    gate closed = (gate)json_get_integer(j->router->gates, sandbox_id(s), GATE_OPEN);
    bool was_let_in = http_subject(j->http) == s;
    return residence_is_leaving(s) ||
           (!was_let_in && (closed == GATE_ALL || (closed == GATE_CELLS && j->to.starts_cell)));
}

static void reach_own(journey *j, sandbox *s)
{
    if (must_wait(j, s)) {
        journey_wait(j, "its sandbox to move");
        return;
    }
    if (wake_elsewhere(j, s))
        return;
    /* It has left and come back since the request was authorised. */
    if (j->request && j->request->sandbox && sandbox_has_moved(j->request->sandbox))
        sandbox_unref(TAKE_VALUE(j->request->sandbox, sandbox_ref(s)));
    residence_note_use(s);
    if (j->to.needs_files && residence_is_away(s) && scope_sees(j->to.caller, sandbox_owner(s))) {
        residence_fetch(s, on_fetched, j);
        return;
    }
    http_set_subject(j->http, s);
    if (j->to.kernel_id)
        journey_remember(j->router->api->kernel_homes, j->to.kernel_id, sandbox_id(s));
    prepare_and_arrive(j);
}

static void on_sandbox_found(void *data, const char *id, const char *node, const error *err)
{
    journey *j = data;
    if (err) {
        journey_fail(j, err);
    } else if (id) {
        destination_set_sandbox(&j->to, id);
        journey_remember(j->router->sandboxes, json_string_value(j->alias), id);
        j->may_guess = false;
        follow_home(j, id, node);
    } else {
        /* What led to a sandbox that is gone may lead to another by now. */
        bool was_guessed = j->alias && *j->to.sandbox_id;
        if (j->alias)
            json_object_del(j->router->sandboxes, json_string_value(j->alias));
        *j->to.sandbox_id = '\0';
        j->has_sought_alias = !was_guessed;
        advance(j);
    }
}

static void on_screened(void *data, bool may_exist, const error *err)
{
    journey *j = data;
    if (may_exist)
        residence_find(j->router->api->registry, residence_by_id(j->to.sandbox_id),
                       on_sandbox_found, j);
    else
        on_sandbox_found(j, NULL, NULL, err);
}

static void reach_sandbox(journey *j)
{
    registry *sandboxes = j->router->api->registry;
    const char *id = j->to.sandbox_id;
    sandbox *s = registry_find(sandboxes, id, NULL);
    if (s)
        reach_own(j, s);
    else if (residence_is_departing(sandboxes, id))
        journey_wait(j, "its sandbox to move");
    else if (!forward_by_guess(j, id))
        screening_ask(j->router, id, on_screened, j);
}

static void on_kernel_sought(void *data, json_t *results, const node_answer *failure)
{
    (void)failure;
    journey *j = data;
    if (!destination_set_sandbox(&j->to,
                                 json_get_string(json_array_get(results, 0), "sandbox_id"))) {
        residence_find(j->router->api->registry, residence_by_context(j->to.kernel_id),
                       on_sandbox_found, j);
        return;
    }
    journey_remember(j->router->sandboxes, json_string_value(j->alias), j->to.sandbox_id);
    advance(j);
}

/* Only the sandboxes know their kernels, so every node is asked for this one. */
static void seek_kernel(journey *j)
{
    const char *query = strchr(http_target(j->http), '?');
    AUTO_FREE char *target = xasprintf("/api/kernels/%s%s", j->to.kernel_id, query ?: "");
    node_request request = {"GET", target, j->http, .timeout_ms = KERNEL_TIMEOUT_MS};
    broadcast_ask(j->router, &request, on_kernel_sought, j);
}

static void reach_by_alias(journey *j)
{
    router *r = j->router;
    const char *known = json_get_string(r->sandboxes, json_string_value(j->alias));
    if (destination_set_sandbox(&j->to, known))
        reach_sandbox(j);
    else if (j->to.kernel_id)
        seek_kernel(j);
    else
        residence_find(r->api->registry, residence_by_order(j->to.caller, j->to.idempotency_key),
                       on_sandbox_found, j);
}

static void on_seat_found(void *data, const char *id, const char *node, const error *err)
{
    journey *j = data;
    j->may_guess = false;
    if (err)
        journey_fail(j, err);
    else
        follow_home(j, id, node);
}

/* A node that is draining makes no sandbox, so one that needs its volumes waits for them
 * to move. */
static void reach_seat(journey *j)
{
    router *r = j->router;
    node_phase phase = cluster_phase(r->cluster);
    AUTO_JSON json_t *id = seat_id(j->to.seat_owner, j->to.seat);
    if (!seat_is_here(j->to.seat_owner, j->to.seat) || phase == NODE_EMPTY) {
        if (!forward_by_guess(j, json_string_value(id)))
            residence_find(r->api->registry, residence_by_id(json_string_value(id)), on_seat_found,
                           j);
    } else if (j->to.seat == SEAT_VOLUMES && ((phase != NODE_SERVING && j->to.is_new) ||
                                              json_object_get(r->gates, json_string_value(id)))) {
        journey_wait(j, "the team's volumes");
    } else {
        http_set_subject(j->http, j->to.seat == SEAT_VOLUMES ? j->to.seat_owner : NULL);
        prepare_and_arrive(j);
    }
}

static void place(journey *j)
{
    cluster *c = j->router->cluster;
    if (cluster_phase(c) != NODE_SERVING) {
        journey_forward_to_any(j, NULL);
        return;
    }
    const char *other = j->hops > 0 || !j->may_guess ? NULL
                        : j->to.races ? cluster_node_for(c, json_string_value(j->alias))
                                      : cluster_choose_node(c, true);
    if (other && !journey_is_own_node(j, other))
        journey_forward(j, other, NULL);
    else
        prepare_and_arrive(j);
}

static void advance(journey *j)
{
    if (*j->to.sandbox_id)
        reach_sandbox(j);
    else if (j->alias && !j->has_sought_alias)
        reach_by_alias(j);
    else if (j->to.seat_owner)
        reach_seat(j);
    else if (j->to.is_new)
        place(j);
    else
        prepare_and_arrive(j);
}

void router_route(router *r, http_request *http, void (*here)(http_request *http, void *a))
{
    journey *j = journey_new(r, http, advance);
    j->head_here = here;
    /* So that a caller's next request goes to a node that will still be there. */
    if (cluster_phase(r->cluster) != NODE_SERVING && !http_is_adopted(http))
        http_add_header(http, "Connection", "close");
    if (!j->is_last_hop && !j->is_by_body)
        j->to = destination_of_head(r->api, http);
    advance(j);
}

static journey *journey_of(api_request *request, void (*here)(void *request))
{
    journey *j = journey_new(request->api->router, request->http, advance);
    j->request = request;
    j->here = here;
    return j;
}

/* A kernel's id goes into a path, so one that is no UUID is left to be not found. */
static json_t *alias_of(const journey *j)
{
    const char *kernel = j->to.kernel_id;
    if (kernel)
        return strlen(kernel) < SANDBOX_ID_SIZE && *kernel &&
                       !kernel[strspn(kernel, "0123456789abcdef-")]
                   ? json_sprintf("%s %s", team_name(scope_team(j->to.caller)), kernel)
                   : NULL;
    return j->to.idempotency_key ? residence_order_key(j->to.caller, j->to.idempotency_key) : NULL;
}

void router_route_further(api_request *request, void (*here)(void *request))
{
    journey *j = journey_of(request, here);
    j->has_body = request->route->body != BODY_STREAM;
    if (!j->is_last_hop)
        j->to = destination_of_request(request);
    j->alias = alias_of(j);
    advance(j);
}

static void on_token_sought(void *data, const char *sandbox_id, const error *err)
{
    journey *j = data;
    destination_set_sandbox(&j->to, sandbox_id);
    j->to.wakes = true;
    if (err)
        journey_fail(j, err);
    else
        advance(j);
}

void router_route_by_token(api_request *request, void (*here)(void *request))
{
    journey *j = journey_of(request, here);
    if (j->is_last_hop)
        advance(j);
    else
        token_search(request, on_token_sought, j);
}
