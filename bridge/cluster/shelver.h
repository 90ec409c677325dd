/* Templates between this node's store and the bucket. The store takes the bridge's privilege, so a
 * process apart keeps that, and talks to nothing but this one. */
#pragma once

#include "cluster/bucket.h"

/* No copy is stored there but by shelver_publish. */
#define SHELVER_GROUP "templates/"

/* Forks that process, and gives the socket for the calls below. The caller has one thread. */
int shelver_start(error *err);

/* See CLUSTER_PUBLISH and CLUSTER_INSTALL. */
json_t *shelver_publish(int shelver, bucket *b, const json_t *request, error *err);
json_t *shelver_install(int shelver, bucket *b, const json_t *request, error *err);
