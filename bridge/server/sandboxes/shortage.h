/* Keeps room on the host, by hibernating the sandboxes that have been parked longest.
 *
 * It begins well before the host is full, since saving takes both time and memory. A sandbox that
 * needs a place on a full host waits for as long as there are parked ones to make way. */
#pragma once

#include "server/sandboxes/operation.h"

/* Call it before any sandbox is created or woken. */
void shortage_watch_start(registry *r);

/* Takes a place if one is free, and else succeeds if one can be freed. ERR_BUSY if not. */
MUST_CHECK bool shortage_admit(sandbox *s, error *err);

/* An operation step: ends once it is the sandbox's turn among its team's starts, and it has a
 * place. Fails with ERR_BUSY if a quota or the host has no room for it. */
void shortage_await_place(operation *op);
