/* The templates that were built on a host. One node puts each version in the bucket, and the others
 * fetch it. The version of a name that last became current on any node becomes so on all. */
#pragma once

#include "server/cluster/cluster.h"

/* Starts on what is to be done, given the current versions here, as template_catalog has them. */
void cluster_share_templates(cluster *c, const json_t *catalog);
/* Whether it is worth calling that now. */
bool cluster_templates_are_due(const cluster *c);

/* Whether this node has once had all that it needs from the bucket. */
bool cluster_has_templates(const cluster *c);
/* Whether the bucket has all that it needs from this node. */
bool cluster_has_shared_templates(const cluster *c);

/* `dir` is a version's folder, on any node. */

/* Its folder on this one, as a new string. */
json_t *cluster_own_template_dir(const cluster *c, const char *dir);
/* Each says that something stored is made from it. With the first it is here, and is published if
 * need be. With the second it is fetched if need be. */
void cluster_use_template(cluster *c, const char *dir);
void cluster_want_template(cluster *c, const char *dir);
/* A new request for cluster_call, which fetches it now. */
json_t *cluster_template_request(const cluster *c, const char *dir);
