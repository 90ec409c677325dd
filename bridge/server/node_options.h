/* What `serve` does differently on a node of a cluster. */
#pragma once

#include "server/cluster/cluster.h"
#include "server/state_dir.h"

/* Leaves options->address NULL on one machine. */
MUST_CHECK bool node_options_read(const cli_args *args, cluster_options *options, error *err);

/* Whether a node has used the folder. */
bool node_options_is_node(const state_dir *state);
/* Refuses a folder that has been used the other way. */
MUST_CHECK bool node_options_check_folder(const cluster_options *options, const state_dir *state,
                                          error *err);
