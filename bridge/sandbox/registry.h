/* Every sandbox of one state folder: finding them, and making new ones. */
#pragma once

#include "sandbox/isolation/host.h"
#include "sandbox/sandbox.h"

#include <uv.h>

typedef struct registry registry;

/* The operator's choices. A number left zero gets a default that suits the host. */
typedef struct {
    const char *state_dir; /* absolute, and locked by the caller */
    host_abilities host;
    sandbox_limits default_limits;
    uint32_t max_sandboxes; /* that have processes at one time */
    json_t *opened_ranges;  /* array, or NULL: see network_policy.h */
    bool no_network;
} registry_config;

/* Loads the stored sandboxes and finds their supervisors. config must outlive the registry. */
registry *registry_open(uv_loop_t *loop, const registry_config *config, error *err);

const registry_config *registry_get_config(const registry *r);

/* ERR_NOT_FOUND if there is none with that id. */
sandbox *registry_find(const registry *r, const char *id, error *err);

/* Walks the sandboxes from the newest to the oldest: NULL gives the first, and follows the last. */
sandbox *registry_next(const registry *r, const sandbox *previous);

typedef struct {
    const char *origin; /* a template's name or alias, or a snapshot's id; NULL for the default */
    sandbox_settings settings;   /* its objects are borrowed, and may be NULL */
    int64_t timeout_s;           /* 0 means no deadline */
    const char *idempotency_key; /* optional: a repeat gives the same sandbox */
} sandbox_order;

/* Fires exactly once, possibly before the asking function returns, with a ready sandbox or an
 * error. Both are borrowed. */
typedef void (*sandbox_created)(void *data, sandbox *s, const error *err);

/* ERR_BUSY: the host is full. */
void registry_create(registry *r, const sandbox_order *order, sandbox_created done, void *data);
