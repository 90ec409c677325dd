/* What the host has to give: places for sandboxes with processes, uid slots, and limits. */
#pragma once

#include "server/sandboxes/private.h"

uint32_t capacity_places(const registry_config *config);

/* ERR_BUSY if the host is full: of places, memory or processes. If it is not, *is_short says
 * whether it is running short of one of the last two. */
MUST_CHECK bool capacity_check_room(const registry *r, bool *is_short, error *err);

/* What the host is running short of, or NULL. *to_free is how many sandboxes should give up their
 * processes now, given that so many are waiting for a place. */
const char *capacity_shortage(const registry *r, uint32_t waiting, uint32_t *to_free);

/* Takes a place whether or not one is free. shortage.h has the way to ask for one. */
void capacity_occupy(sandbox *s);
void capacity_leave(sandbox *s);

/* A slot lasts as long as the sandbox's files, which its ids own. An ordinary user needs none. */
MUST_CHECK bool capacity_take_slot(sandbox *s, error *err);
void capacity_release_slot(sandbox *s);

/* Refuses limits, of those that a caller has set, which this host cannot give or enforce. */
MUST_CHECK bool capacity_check_limits(const host_abilities *host, const sandbox_limits *asked,
                                      error *err);

/* Fills in the limits that are zero: from the template, else the operator, else our own. */
void capacity_complete_limits(const scope *owner, const template *t, sandbox_limits *limits);
