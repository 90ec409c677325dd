/* The nodes that have a lease, as of this one's last renewal. */
#pragma once

#include "server/cluster/cluster.h"

/* By id: {address, places, taken, is_short, phase}. Borrowed until the loop's next turn. */
const json_t *cluster_nodes(const cluster *c);
/* For one that has joined since. */
void cluster_note_node(cluster *c, const char *node, const char *address);

/* The numbers are stored. */
typedef enum { NODE_SERVING = 0, NODE_DRAINING = 1, NODE_EMPTY = 2 } node_phase;

node_phase cluster_phase(const cluster *c);
void cluster_set_phase(cluster *c, node_phase phase);
/* A node that is not listed counts as empty. */
node_phase cluster_phase_of(const cluster *c, const char *node);

/* Renews now, and so learns of the others. done may be NULL. */
void cluster_renew(cluster *c, store_done done, void *data);
/* For one that is about to take itself off the list. */
void cluster_stop_renewing(cluster *c);
int64_t cluster_lease_left_ms(const cluster *c);
/* Has the keepers end their sandboxes. */
void cluster_end_lease(cluster *c);

/* Another node that should get a sandbox in place of this one, or NULL. With `evens_out` that may
 * be so although this one has room. The result is borrowed as cluster_nodes is. */
const char *cluster_choose_node(cluster *c, bool evens_out);

/* A node with room that every node would choose for that key, or NULL. */
const char *cluster_node_for(const cluster *c, const char *key);

/* Those of the nodes, the database, the bucket and Kubernetes, as a new array. */
json_t *cluster_addresses(const cluster *c);
