#include "server/api/cluster/journey.h"

#include "base/alloc.h"
#include "server/api/proxy/proxy.h"
#include "server/cluster/members.h"

#include <strings.h>
#include <sys/param.h>

/* On an answer between nodes: where the request was passed on to. */
#define OWNER_HEADER "Cellbridge-Owner"
/* After the number of hops: the node that took it from the caller. */
#define FROM " from "
/* After that: its head has been routed, and its body leads elsewhere. */
#define BY_BODY " by body"

enum { MAX_HOPS = 8, MAX_GUESSES = 100 * 1000, FIRST_WAIT_MS = 10, LONGEST_WAIT_MS = 500 };

void journey_remember(json_t *guesses, const char *key, const char *value)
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

void journey_free(journey *j)
{
    if (j->timer)
        uv_close((uv_handle_t *)j->timer, free_timer);
    destination_release(&j->to);
    json_decref(j->alias);
    json_decref(j->home);
    free(j);
}

void journey_fail(journey *j, const error *err)
{
    if (j->request) {
        api_fail(j->request, err);
    } else {
        http_add_header(j->http, "Retry-After", "1");
        http_reply_error(j->http, api_status(err), "%s", err->message);
    }
    journey_free(j);
}

static void on_timer(uv_timer_t *timer)
{
    journey *j = timer->data;
    if (http_is_connected(j->http)) {
        j->advance(j);
        return;
    }
    http_abort(j->http);
    journey_free(j);
}

void journey_wait(journey *j, const char *what)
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
    journey_fail(j, &err);
}

static bool on_answer_header(void *data, const http_field *header)
{
    journey *j = data;
    if (strcasecmp(header->name, OWNER_HEADER) != 0)
        return true;
    if (json_object_get(cluster_nodes(j->router->cluster), header->value))
        journey_remember(j->router->owners, json_string_value(j->home), header->value);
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
        journey_wait(j, "another node");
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

void journey_forward(journey *j, const char *node, json_t *home)
{
    static const error astray = {ERR_OUTAGE, "the request's sandbox keeps moving; try again"};
    json_decref(TAKE_VALUE(j->home, home));
    memmove(j->node, node, sizeof j->node);
    if (j->hops >= MAX_HOPS) {
        journey_fail(j, &astray);
        return;
    }
    journey_remember(j->router->owners, json_string_value(home), j->node);
    links_borrow(j->router->links, j->node, on_lent, j);
}

bool journey_is_own_node(const journey *j, const char *node)
{
    return strcmp(node, cluster_node_id(j->router->cluster)) == 0;
}

void journey_forward_to_any(journey *j, json_t *home)
{
    static const error stopping = {ERR_OUTAGE, "the cluster's last node is stopping; try again"};
    cluster *c = j->router->cluster;
    const char *other = cluster_choose_node(c, false);
    if (other) {
        journey_forward(j, other, home);
        return;
    }
    json_decref(home);
    if (cluster_phase(c) == NODE_EMPTY)
        journey_fail(j, &stopping);
    else
        journey_wait(j, "a node to take it");
}

journey *journey_new(router *r, http_request *http, void (*advance)(journey *j))
{
    journey *j = xalloc(sizeof *j);
    *j = (journey){r, http, advance, .hops = (unsigned)strtoul(hops_of(http), NULL, 10),
                   .is_last_hop = strcmp(hops_of(http), HOPS_END) == 0};
    j->is_by_body = strstr(hops_of(http), BY_BODY) != NULL;
    j->may_guess = j->hops == 0;
    return j;
}
