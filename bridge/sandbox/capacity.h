/* What the host has to give: places for sandboxes with processes, uid slots, and limits. */
#pragma once

#include "sandbox/private.h"

uint32_t capacity_places(const registry_config *config);

/* Takes a place, unless the sandbox has one. ERR_BUSY if the host is full. */
MUST_CHECK bool capacity_admit(sandbox *s, error *err);
/* Takes a place whether or not one is free, for processes that exist already. */
void capacity_occupy(sandbox *s);
void capacity_leave(sandbox *s);

/* A slot lasts as long as the sandbox's files, which its ids own. An ordinary user needs none. */
MUST_CHECK bool capacity_take_slot(sandbox *s, error *err);
void capacity_release_slot(sandbox *s);

/* Refuses limits, of those that a caller has set, which this host cannot give or enforce. */
MUST_CHECK bool capacity_check_limits(const host_abilities *host, const sandbox_limits *asked,
                                      error *err);

/* Fills in the limits that are zero: from the template, else the operator, else our own. */
void capacity_complete_limits(const registry_config *config, const template *t,
                              sandbox_limits *limits);
