/* Every sandbox of one state folder: finding them, and making new ones.
 * Handlers never get this, but a part of it: see scope.h. */
#pragma once

#include "isolation/host.h"
#include "isolation/isolation.h"
#include "server/sandboxes/sandbox.h"
#include "server/teams/audit.h"
#include "server/teams/key.h"
#include "server/teams/ledger.h"

#include <uv.h>

typedef struct registry registry;
typedef struct scope scope;

/* The operator's choices. A number left zero gets a default that suits the host. */
typedef struct {
    const char *state_dir; /* absolute, and locked by the caller */
    uid_t owner;           /* who started the bridge */
    isolation *isolation;
    struct cluster *cluster; /* NULL on one machine */
    host_abilities host;
    sandbox_limits default_limits;
    uint32_t max_sandboxes; /* that have processes at one time */
    uint32_t zygote_idle_s; /* see template_pool_cool_idle */
    json_t *opened_ranges;  /* array, or NULL: see network_policy.h */
    json_t *upstream_proxy; /* the same file's PROXY, or NULL */
    bool no_network;
    const char *secrets_key;    /* or NULL: see vault.h */
    const char *only_isolation; /* a kind's name, or NULL to allow both */
    const char *gvisor_platform;
} registry_config;

/* Loads the stored sandboxes and finds their supervisors. The registry, and so config, must last
 * until the process exits; after a failure the loop must not be run. */
registry *registry_open(uv_loop_t *loop, const registry_config *config, error *err);

/* Applies the operator's network options. Starts metering, watching the room on the host, and
 * acting on deadlines, also those that passed while no server ran. */
void registry_enforce_limits(registry *r);

/* Starts a template's zygote before any sandbox needs it. */
bool registry_preload(registry *r, const char *name, error *err);

team_list *registry_teams(const registry *r);
key_list *registry_keys(const registry *r);
audit *registry_audit(const registry *r);
ledger *registry_ledger(const registry *r);

scope *registry_scope(registry *r, team *t);
/* The owner that a stored record names in its "team"; the operator if it names none. */
scope *registry_owner_of(registry *r, const json_t *record, error *err);

typedef struct {
    uint32_t places_taken; /* sandboxes that have processes, or are getting them */
    uint32_t places;
    uint32_t operations; /* changes of state that are under way or waiting */
    /* Since the server started. */
    uint64_t created;
    uint64_t creation_us;
    uint64_t refused_as_full;
    uint64_t hibernated_for_shortage;
    uint64_t supervisors_lost;
    uint64_t entered[SANDBOX_KILLED + 1];
} registry_counts;

const registry_counts *registry_get_counts(const registry *r);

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

/* Fires exactly once, possibly before the asking function returns, with a sandbox or an error.
 * Both are borrowed. */
typedef void (*sandbox_created)(void *data, sandbox *s, const error *err);
