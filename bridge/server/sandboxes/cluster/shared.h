/* Keeps this node's teams, keys, secrets and audit record one with the cluster's. */
#pragma once

#include "server/sandboxes/registry.h"

void shared_watch(registry *r);
