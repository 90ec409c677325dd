/* The database frees a node's sandboxes once a whole lease has passed since it took a renewal. The
 * node counts less than that, from before it sent the renewal. So no two clocks are compared. */
#include "server/cluster/members.h"

#include "base/alloc.h"
#include "base/log.h"
#include "server/cluster/private.h"

#include <sodium.h>
#include <sys/param.h>

enum {
    OWN_PERCENT = 80,
    RENEWALS_PER_LEASE = 10,
    LONGEST_INTERVAL_MS = 2000,
    /* Sandboxes that a node may have beyond its share, so that most creations need no
     * second hop. */
    SLACK = 8,
};

typedef struct listener {
    struct listener *next;
    store_done done;
    void *data;
} listener;

struct members {
    query_line line;
    uv_timer_t timer;
    int64_t sent_ms;
    json_t *nodes;
    node_phase phase;
    bool is_failing;
    bool has_stopped;
    bool is_wanted_again;
    listener *of_this, *of_next; /* renewal */
};

static int64_t lease_ms(const cluster *c)
{
    return c->options.lease_s * INT64_C(1000);
}

static void extend_lease(cluster *c, int64_t sent_ms)
{
    lease_set_end(c->lease, sent_ms + lease_ms(c) * OWN_PERCENT / 100);
}

bool members_join(cluster *c, error *err)
{
    int64_t sent_ms = lease_now_ms();
    json_t *argument =
        json_pack("{ss sI}", "address", c->options.address, "lease_ms", (json_int_t)lease_ms(c));
    AUTO_JSON json_t *rows = queries_run_now(c, "enter", argument, err);
    c->epoch = json_get_integer(json_array_get(rows, 0), "epoch", 0);
    c->revision = json_get_integer(json_array_get(rows, 0), "revision", 0);
    if (rows)
        extend_lease(c, sent_ms);
    return rows != NULL;
}

/* Others may have its sandboxes by now. A new server finds out which, as after any crash. */
static void exit_unless_leased(const cluster *c)
{
    if (lease_left_ms(c->lease) > 0)
        return;
    log_error("lease_ended", "node", c->node_id);
    _exit(EXIT_FAILURE);
}

static void take_nodes(cluster *c, json_t *nodes)
{
    AUTO_JSON json_t *addresses_before = cluster_addresses(c);
    AUTO_JSON json_t *before = TAKE_VALUE(c->members->nodes, json_incref(nodes));
    const char *id;
    json_t *node;
    json_object_foreach (before, id, node) {
        if (json_object_get(nodes, id))
            continue;
        log_info("node_gone", "node", id);
        c->hooks.on_node_gone(c->hooks.router, id);
    }
    AUTO_JSON json_t *addresses = cluster_addresses(c);
    if (!json_equal(addresses, addresses_before))
        c->hooks.on_addresses(c->hooks.registry);
}

static void renew(cluster *c);

static void on_renewed(void *data, json_t *rows, const error *err)
{
    cluster *c = data;
    struct members *m = c->members;
    const json_t *news = json_array_get(rows, 0);
    if (m->has_stopped)
        return;
    if (news && !json_is_true(json_object_get(news, "is_member")))
        cluster_end_lease(c);
    exit_unless_leased(c);
    if (!TAKE_VALUE(m->is_failing, err != NULL) && err)
        log_warning("lease_not_renewed", "cause", err->message);
    listener *listeners = TAKE(m->of_this);
    if (news) {
        extend_lease(c, m->sent_ms);
        take_nodes(c, json_object_get(news, "nodes"));
        records_keep_up(c, json_get_integer(news, "revision", 0));
        c->hooks.on_renewed(c->hooks.registry, news);
    }
    while (listeners) {
        AUTO_FREE listener *l = TAKE_VALUE(listeners, listeners->next);
        l->done(l->data, err);
    }
    if (m->is_wanted_again)
        renew(c);
}

static json_t *own_load(const cluster *c)
{
    json_t *load = c->hooks.describe_load(c->hooks.registry);
    json_object_set_new(load, "phase", json_integer(c->members->phase));
    return load;
}

static void renew(cluster *c)
{
    struct members *m = c->members;
    exit_unless_leased(c);
    if (m->line.done || m->has_stopped)
        return;
    m->is_wanted_again = false;
    m->of_this = TAKE(m->of_next);
    m->sent_ms = lease_now_ms();
    c->counts.upkeep_queries++;
    json_t *argument =
        json_pack("{sI so}", "lease_ms", (json_int_t)lease_ms(c), "load", own_load(c));
    query_line_send(c, &m->line, "renew", argument, lease_ms(c) / 4, on_renewed, c);
}

static void on_timer(uv_timer_t *timer)
{
    renew(timer->data);
}

void cluster_renew(cluster *c, store_done done, void *data)
{
    struct members *m = c->members;
    if (done) {
        listener *l = xalloc(sizeof *l);
        *l = (listener){m->of_next, done, data};
        m->of_next = l;
    }
    m->is_wanted_again = true;
    renew(c);
}

bool members_start(cluster *c, error *err)
{
    struct members *m = c->members = xalloc(sizeof *m);
    m->nodes = json_pack("{s{ss}}", c->node_id, "address", c->options.address);
    uv_timer_init(c->loop, &m->timer);
    m->timer.data = c;
    uint64_t interval_ms = (uint64_t)MIN(lease_ms(c) / RENEWALS_PER_LEASE, LONGEST_INTERVAL_MS);
    uv_timer_start(&m->timer, on_timer, interval_ms, interval_ms);
    return query_line_open(c, &m->line, err);
}

const json_t *cluster_nodes(const cluster *c)
{
    return c->members->nodes;
}

void cluster_note_node(cluster *c, const char *node, const char *address)
{
    if (json_object_get(c->members->nodes, node))
        return;
    json_object_set_new(c->members->nodes, node, json_pack("{ss}", "address", address));
    /* The next renewal will not find it new. */
    c->hooks.on_addresses(c->hooks.registry);
}

node_phase cluster_phase(const cluster *c)
{
    return c->members->phase;
}

void cluster_set_phase(cluster *c, node_phase phase)
{
    c->members->phase = phase;
}

node_phase cluster_phase_of(const cluster *c, const char *node)
{
    const json_t *found = json_object_get(c->members->nodes, node);
    return found ? (node_phase)json_get_integer(found, "phase", NODE_SERVING) : NODE_EMPTY;
}

void cluster_stop_renewing(cluster *c)
{
    c->members->has_stopped = true;
}

int64_t cluster_lease_left_ms(const cluster *c)
{
    return lease_left_ms(c->lease);
}

void cluster_end_lease(cluster *c)
{
    lease_set_end(c->lease, 0);
}

/* Each step of this outweighs any share of places. */
static int unfitness(const json_t *node)
{
    if (json_get_integer(node, "phase", NODE_DRAINING) != NODE_SERVING)
        return 3;
    if (json_get_integer(node, "taken", 0) >= json_get_integer(node, "places", 0))
        return 2;
    return json_is_true(json_object_get(node, "is_short"));
}

static double share_taken(const json_t *node, int64_t more)
{
    return (double)(json_get_integer(node, "taken", 0) + more) /
           (double)MAX(json_get_integer(node, "places", 0), 1);
}

/* One of the others that are less unfit than `bound`, the fittest first, and else at random. */
static const char *draw(const cluster *c, int bound)
{
    const char *drawn = NULL;
    uint32_t equals = 0;
    const char *id;
    json_t *node;
    json_object_foreach (c->members->nodes, id, node) {
        if (strcmp(id, c->node_id) == 0 || unfitness(node) >= bound)
            continue;
        if (TAKE_VALUE(bound, unfitness(node) + 1) != unfitness(node) + 1)
            equals = 0;
        if (randombytes_uniform(++equals) == 0)
            drawn = id;
    }
    return drawn;
}

/* The better of two draws, since all nodes would otherwise send to the emptiest at once. */
const char *cluster_choose_node(cluster *c, bool evens_out)
{
    AUTO_JSON json_t *own = own_load(c);
    int bound = unfitness(own) + (evens_out && unfitness(own) == 0);
    const char *first = draw(c, bound);
    const char *second = draw(c, bound);
    if (!first || !second)
        return NULL;
    json_t *nodes = c->members->nodes;
    const char *chosen = share_taken(json_object_get(nodes, first), 0) <=
                                 share_taken(json_object_get(nodes, second), 0)
                             ? first
                             : second;
    json_t *node = json_object_get(nodes, chosen);
    if (unfitness(own) == 0 && share_taken(own, 0) < share_taken(node, SLACK))
        return NULL;
    json_object_set_new(node, "taken", json_integer(json_get_integer(node, "taken", 0) + 1));
    return chosen;
}

const char *cluster_node_for(const cluster *c, const char *key)
{
    const char *chosen = NULL;
    unsigned char best[crypto_generichash_BYTES_MIN] = {0};
    const char *id;
    json_t *node;
    json_object_foreach (c->members->nodes, id, node) {
        AUTO_FREE char *pair = xasprintf("%s %s", id, key);
        unsigned char rank[sizeof best];
        crypto_generichash(rank, sizeof rank, (const unsigned char *)pair, strlen(pair), NULL, 0);
        if (unfitness(node) == 0 && memcmp(rank, best, sizeof best) > 0) {
            memcpy(best, rank, sizeof best);
            chosen = id;
        }
    }
    return chosen;
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

json_t *cluster_addresses(const cluster *c)
{
    json_t *addresses = json_copy(json_object_get(c->facts, "addresses"));
    AUTO_FREE const char **found =
        xalloc((json_object_size(c->members->nodes) + 1) * sizeof *found);
    size_t count = 0;
    const char *id;
    json_t *node;
    json_object_foreach (c->members->nodes, id, node)
        found[count++] = json_get_string(node, "address");
    qsort(found, count, sizeof *found, compare_texts);
    for (size_t i = 0; i < count; i++) {
        const char *host = found[i] + (*found[i] == '[');
        json_array_append_new(addresses,
                              json_stringn(host, strcspn(host, host > found[i] ? "]" : ":")));
    }
    return addresses;
}
