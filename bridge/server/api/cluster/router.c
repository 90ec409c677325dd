/* A node that has a sandbox answers for it with no further question. Any other goes by a guess, and
 * the node that it reaches asks the database if the guess was wrong. Nothing is sent twice: a
 * request waits for as long as it has been sent nowhere, and fails if its answer is lost. */
#include "base/alloc.h"
#include "server/api/cluster/destination.h"
#include "server/api/cluster/private.h"
#include "server/api/proxy/proxy.h"
#include "server/cluster/members.h"
#include "server/sandboxes/cluster/residence.h"

#include <strings.h>
#include <sys/param.h>

/* On an answer between nodes: where the request was passed on to. */
#define OWNER_HEADER "Cellbridge-Owner"
/* After the number of hops: the node that took it from the caller. */
#define FROM " from "
/* After that: its head has been routed, and its body leads elsewhere. */
#define BY_BODY " by body"

enum {
    MAX_HOPS = 8,
    /* Past this it stays where it is, whichever node has more room. */
    MAX_HOPS_FOR_ROOM = 3,
    MAX_GUESSES = 100 * 1000,
    FIRST_WAIT_MS = 10,
    LONGEST_WAIT_MS = 500,
    KERNEL_TIMEOUT_MS = 15 * 1000,
};

typedef struct {
    router *router;
    http_request *http;
    void (*head_here)(http_request *http, void *a);
    api_request *request; /* NULL while only the head is known */
    void (*here)(void *request);
    bool has_body; /* it has been read */
    destination to;
    unsigned hops;
    bool is_last_hop;
    bool may_guess;
    bool has_sought_alias;
    bool has_come_home; /* once: the database has named this node */
    json_t *alias;      /* in router->sandboxes, of the kernel or the order */
    json_t *home;       /* the id by which it is being passed on, or NULL */
    char node[CLUSTER_NODE_ID_SIZE];
    node_link *link;
    uv_timer_t *timer;
    uint64_t wait_ms;
    uint64_t deadline_ms;
} journey;

static void remember(json_t *guesses, const char *key, const char *value)
{
    if (json_object_size(guesses) >= MAX_GUESSES)
        json_object_clear(guesses);
    if (key && strcmp(json_get_string(guesses, key) ?: "", value) != 0)
        json_object_set_new(guesses, key, json_string(value));
}

static const char *hops_of(const http_request *http)
{
    return (http_is_adopted(http) ? http_header(http, PROXY_HOPS_HEADER) : NULL) ?: "0";
}

/* The text that begins with the id of the node that the caller is connected to, or NULL. */
static const char *entry_of(const http_request *http)
{
    const char *from = strstr(hops_of(http), FROM);
    return from ? from + strlen(FROM) : NULL;
}

bool router_may_have_dropped(const router *r, const http_request *http)
{
    char entry[CLUSTER_NODE_ID_SIZE];
    snprintf(entry, sizeof entry, "%s", entry_of(http) ?: "");
    return *entry && cluster_phase_of(r->cluster, entry) == NODE_EMPTY;
}

static void free_timer(uv_handle_t *timer)
{
    free(timer);
}

static void journey_free(journey *j)
{
    if (j->timer)
        uv_close((uv_handle_t *)j->timer, free_timer);
    destination_release(&j->to);
    json_decref(j->alias);
    json_decref(j->home);
    free(j);
}

static void fail(journey *j, const error *err)
{
    if (j->request) {
        api_fail(j->request, err);
    } else {
        http_add_header(j->http, "Retry-After", "1");
        http_reply_error(j->http, api_status(err), "%s", err->message);
    }
    journey_free(j);
}

static void advance(journey *j);

static void on_timer(uv_timer_t *timer)
{
    journey *j = timer->data;
    if (http_is_connected(j->http)) {
        advance(j);
        return;
    }
    http_abort(j->http);
    journey_free(j);
}

static void wait_for(journey *j, const char *what)
{
    uv_loop_t *loop = j->router->api->loop;
    const cluster_options *options = cluster_get_options(j->router->cluster);
    if (!j->timer) {
        j->timer = xalloc(sizeof *j->timer);
        uv_timer_init(loop, j->timer);
        j->timer->data = j;
        j->deadline_ms = uv_now(loop) + (2 * (uint64_t)options->lease_s + options->drain_s) * 1000;
    }
    j->wait_ms = MIN(MAX(2 * j->wait_ms, FIRST_WAIT_MS), LONGEST_WAIT_MS);
    error err;
    if (uv_now(loop) < j->deadline_ms) {
        uv_timer_start(j->timer, on_timer, j->wait_ms, 0);
        return;
    }
    error_format(&err, ERR_OUTAGE, "the request waited too long for %s; try again", what);
    fail(j, &err);
}

static bool on_answer_header(void *data, const http_field *header)
{
    journey *j = data;
    if (strcasecmp(header->name, OWNER_HEADER) != 0)
        return true;
    if (json_object_get(cluster_nodes(j->router->cluster), header->value))
        remember(j->router->owners, json_string_value(j->home), header->value);
    return false;
}

static void on_forwarded(void *data, bool has_stream, bool is_reusable)
{
    journey *j = data;
    node_link_return(j->link, is_reusable ? LINK_REUSABLE : has_stream ? LINK_SPENT : LINK_TAKEN);
    journey_free(j);
}

static void on_lent(void *data, node_link *l, const error *err)
{
    static const proxy_hop_handlers handlers = {on_answer_header, on_forwarded};
    journey *j = data;
    if (err) {
        j->may_guess = false;
        wait_for(j, "another node");
        return;
    }
    j->link = l;
    j->router->forwarded++;
    if (j->request)
        j->request->is_audited = true;
    if (http_header(j->http, "Upgrade"))
        node_link_tie(l, j->http);
    if (http_is_adopted(j->http))
        http_add_header(j->http, OWNER_HEADER, j->node);
    char hops[64];
    snprintf(hops, sizeof hops, PROXY_HOPS_HEADER ": %u" FROM "%.8s%s\r\n", j->hops + 1,
             entry_of(j->http) ?: cluster_node_id(j->router->cluster), j->request ? BY_BODY : "");
    proxy_forward(j->http, node_link_stream(l), hops, j->has_body ? &j->request->bytes : NULL,
                  &handlers, j);
}

/* Consumes home, which may be NULL. */
static void forward(journey *j, const char *node, json_t *home)
{
    static const error astray = {ERR_OUTAGE, "the request's sandbox keeps moving; try again"};
    json_decref(TAKE_VALUE(j->home, home));
    memmove(j->node, node, sizeof j->node);
    if (j->hops >= MAX_HOPS) {
        fail(j, &astray);
        return;
    }
    remember(j->router->owners, json_string_value(home), j->node);
    links_borrow(j->router->links, j->node, on_lent, j);
}

static bool is_own(const journey *j, const char *node)
{
    return strcmp(node, cluster_node_id(j->router->cluster)) == 0;
}

/* For what this node may not take, since it is draining. */
static void forward_to_any(journey *j, json_t *home)
{
    static const error stopping = {ERR_OUTAGE, "the cluster's last node is stopping; try again"};
    cluster *c = j->router->cluster;
    const char *other = cluster_choose_node(c, false);
    if (other) {
        forward(j, other, home);
        return;
    }
    json_decref(home);
    if (cluster_phase(c) == NODE_EMPTY)
        fail(j, &stopping);
    else
        wait_for(j, "a node to take it");
}

static void arrive(void *data, const error *err)
{
    journey *j = data;
    if (err) {
        fail(j, err);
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
        residence_gather(j->request->scope, to->gathers_before_ms, arrive, j);
    else
        arrive(j, NULL);
}

/* A sandbox's id begins with that of the node which made it. */
static bool forward_by_guess(journey *j, const char *id)
{
    char maker[CLUSTER_NODE_ID_SIZE];
    snprintf(maker, sizeof maker, "%s", id);
    const char *node = json_get_string(j->router->owners, id) ?: maker;
    if (!j->may_guess || is_own(j, node) ||
        cluster_phase_of(j->router->cluster, node) == NODE_EMPTY)
        return false;
    forward(j, node, json_string(id));
    return true;
}

static void follow_home(journey *j, const char *id, const char *node)
{
    if (!node)
        forward_to_any(j, json_string(id));
    else if (!is_own(j, node))
        forward(j, node, json_string(id));
    else if (!TAKE_VALUE(j->has_come_home, true))
        advance(j);
    else
        wait_for(j, "a move to end");
}

static void on_moved_on(void *data, json_t *result, const error *err)
{
    (void)result;
    journey *j = data;
    if (err)
        fail(j, err);
    else
        forward(j, j->node, json_string(j->to.sandbox_id));
}

static void move_on(journey *j, const char *node)
{
    sandbox *s = registry_find(j->router->api->registry, j->to.sandbox_id, NULL);
    snprintf(j->node, sizeof j->node, "%s", node);
    if (s && !residence_is_leaving(s) && !sandbox_has_supervisor(s))
        residence_leave(s, on_moved_on, j);
    else
        wait_for(j, "a move to end");
}

static void on_seat_of_sandbox(void *data, const char *id, const char *node, const error *err)
{
    journey *j = data;
    if (err)
        fail(j, err);
    else if (!node || cluster_phase_of(j->router->cluster, node) != NODE_SERVING)
        wait_for(j, "the team's volumes");
    else if (is_own(j, node))
        follow_home(j, id, node);
    else
        move_on(j, node);
}

static void on_fetched(void *data, json_t *result, const error *err)
{
    (void)result;
    if (err)
        fail(data, err);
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
        wait_for(j, "its sandbox to move");
        return;
    }
    if (wake_elsewhere(j, s))
        return;
    /* It has left and come back since the request was authorised. */
    if (j->request && j->request->sandbox && sandbox_has_moved(j->request->sandbox))
        sandbox_unref(TAKE_VALUE(j->request->sandbox, sandbox_ref(s)));
    residence_note_use(s);
    if (j->to.needs_files && residence_is_away(s) &&
        scope_sees(j->request->scope, sandbox_owner(s))) {
        residence_fetch(s, on_fetched, j);
        return;
    }
    http_set_subject(j->http, s);
    if (j->to.kernel_id)
        remember(j->router->api->kernel_homes, j->to.kernel_id, sandbox_id(s));
    prepare_and_arrive(j);
}

static void on_sandbox_found(void *data, const char *id, const char *node, const error *err)
{
    journey *j = data;
    if (err) {
        fail(j, err);
    } else if (id) {
        destination_set_sandbox(&j->to, id);
        remember(j->router->sandboxes, json_string_value(j->alias), id);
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

static void reach_sandbox(journey *j)
{
    registry *sandboxes = j->router->api->registry;
    const char *id = j->to.sandbox_id;
    sandbox *s = registry_find(sandboxes, id, NULL);
    if (s)
        reach_own(j, s);
    else if (residence_is_departing(sandboxes, id))
        wait_for(j, "its sandbox to move");
    else if (!forward_by_guess(j, id))
        residence_find(sandboxes, residence_by_id(id), on_sandbox_found, j);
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
    remember(j->router->sandboxes, json_string_value(j->alias), j->to.sandbox_id);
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
        residence_find(r->api->registry,
                       residence_by_order(j->request->scope, j->to.idempotency_key),
                       on_sandbox_found, j);
}

static void on_seat_found(void *data, const char *id, const char *node, const error *err)
{
    journey *j = data;
    j->may_guess = false;
    if (err)
        fail(j, err);
    else
        follow_home(j, id, node);
}

/* A node that is draining makes no sandbox, so one that needs its volumes waits for them to move.
 */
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
        wait_for(j, "the team's volumes");
    } else {
        http_set_subject(j->http, j->to.seat == SEAT_VOLUMES ? j->to.seat_owner : NULL);
        prepare_and_arrive(j);
    }
}

static void place(journey *j)
{
    cluster *c = j->router->cluster;
    if (cluster_phase(c) != NODE_SERVING) {
        forward_to_any(j, NULL);
        return;
    }
    const char *other = j->hops > 0 || !j->may_guess ? NULL
                        : j->to.races ? cluster_node_for(c, json_string_value(j->alias))
                                      : cluster_choose_node(c, true);
    if (other && !is_own(j, other))
        forward(j, other, NULL);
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

static journey *journey_new(router *r, http_request *http)
{
    journey *j = xalloc(sizeof *j);
    *j = (journey){r, http, .hops = (unsigned)strtoul(hops_of(http), NULL, 10),
                   .is_last_hop = strcmp(hops_of(http), HOPS_END) == 0};
    j->may_guess = j->hops == 0;
    return j;
}

void router_route(router *r, http_request *http, void (*here)(http_request *http, void *a))
{
    journey *j = journey_new(r, http);
    j->head_here = here;
    /* So that a caller's next request goes to a node that will still be there. */
    if (cluster_phase(r->cluster) != NODE_SERVING && !http_is_adopted(http))
        http_add_header(http, "Connection", "close");
    if (!j->is_last_hop && !strstr(hops_of(http), BY_BODY))
        j->to = destination_of_head(r->api, http);
    advance(j);
}

static journey *journey_of(api_request *request, void (*here)(void *request))
{
    journey *j = journey_new(request->api->router, request->http);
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
                   ? json_sprintf("%s %s", team_name(scope_team(j->request->scope)), kernel)
                   : NULL;
    return j->to.idempotency_key ? residence_order_key(j->request->scope, j->to.idempotency_key)
                                 : NULL;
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
        fail(j, err);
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
