/* This server as one node among several. docs/internals/clusters.md has the design.
 *
 * This folder knows the database, the bucket and the list of nodes, and nothing of sandboxes. What
 * cannot be reached fails with ERR_OUTAGE. Callbacks fire from the loop, exactly once. */
#pragma once

#include "server/store/store.h"

/* In the state folder of a node. */
#define CLUSTER_NODE_FILE "node"

enum { CLUSTER_NODE_ID_SIZE = 9 };

typedef struct cluster cluster;

typedef struct {
    const char *address; /* at which other nodes reach this one */
    uint32_t lease_s;
    uint32_t store_s;
    uint32_t drain_s;
    uint32_t cache_s;
    uint32_t audit_days;
} cluster_options;

/* Starts cellbridge-cluster, which takes the credentials out of the environment. Then it checks the
 * database and the bucket, and joins. It blocks, and comes before the server gives up privilege.
 * The result lasts until the process exits. */
cluster *cluster_open(const cluster_options *options, int state_dir, error *err);

/* From here on it renews the lease. If that ends, the process exits. */
MUST_CHECK bool cluster_start(cluster *c, uv_loop_t *loop, error *err);

const cluster_options *cluster_get_options(const cluster *c);
const char *cluster_node_id(const cluster *c);
/* 64 hex digits that every node has, and nobody else. */
const char *cluster_key(const cluster *c);
store *cluster_store(const cluster *c);

typedef struct {
    uint64_t request_queries;
    uint64_t upkeep_queries;
    _Atomic uint64_t sent_bytes;
    _Atomic uint64_t fetched_bytes;
} cluster_counts;

const cluster_counts *cluster_get_counts(const cluster *c);

/* A new channel to cellbridge-cluster: see protocol/cluster.h. */
int cluster_connect(const cluster *c, error *err);

/* What the layers above do for this one. Each sets its own, before the loop runs. */
typedef struct {
    void *registry;
    /* {places, taken, is_short}, as a new object. */
    json_t *(*describe_load)(void *registry);
    /* After each renewal, with the result of the statement `renew`. */
    void (*on_renewed)(void *registry, const json_t *news);
    /* The addresses of cluster_addresses have changed. */
    void (*on_addresses)(void *registry);

    void *router;
    /* Has every other node call cluster_catch_up, and waits a short while for them. */
    void (*announce)(void *router, store_done done, void *data);
    void (*on_node_gone)(void *router, const char *node);
    /* Whether a request that may change that scope's volumes is under way. */
    bool (*is_writing)(void *router, const void *owner);
    /* A stream to a service of a sandbox on another node, as from isolation_connect. */
    int (*connect_elsewhere)(void *router, const char *sandbox_id, int service, error *err);
} cluster_hooks;

cluster_hooks *cluster_get_hooks(cluster *c);
