/* Which node has a sandbox, and moving one on. A node's registry holds only what the node has.
 * Callbacks fire exactly once, possibly before the asking function returns. Only for a cluster. */
#pragma once

#include "server/sandboxes/call.h"
#include "server/sandboxes/scope.h"

/* `id` is NULL if there is no such thing, and `node` if it has none. */
typedef void (*residence_found)(void *data, const char *id, const char *node, const error *err);

/* Consumes `wanted`, which is one of the three below. What has no node comes to this one, unless
 * this one is draining. */
void residence_find(registry *r, json_t *wanted, residence_found done, void *data);
json_t *residence_by_id(const char *id);
json_t *residence_by_order(const scope *owner, const char *idempotency_key);
json_t *residence_by_context(const char *context_id);

/* Stands for a team's idempotency key, as a new string. */
json_t *residence_order_key(const scope *owner, const char *idempotency_key);

/* Whether a sandbox with that id is on its way out, after which the database has the last word. */
bool residence_is_departing(const registry *r, const char *id);
bool residence_is_leaving(const sandbox *s);
/* Whether its files are in the bucket alone. */
bool residence_is_away(const sandbox *s);
/* Keeps it here for a while longer. */
void residence_note_use(sandbox *s);

void residence_fetch(sandbox *s, sandbox_done done, void *data);
/* Ends its processes, stores it and gives it up, in the state that it is in. After a failure it is
 * still this node's. done may be NULL. */
void residence_leave(sandbox *s, sandbox_done done, void *data);

/* Whether the node has no sandbox, nor any that is departing. */
bool residence_is_empty(const registry *r);
/* The longest that any sandbox has had work which its copy lacks. */
int64_t residence_oldest_copy_ms(const registry *r);

/* Brings some of those that the scope sees to this node, which have slept in the bucket
 * since then. */
void residence_gather(const scope *sc, int64_t asleep_before_ms, store_done done, void *data);

typedef struct {
    unsigned states; /* a bit for each */
    json_t *metadata;
    const char *origin; /* or NULL */
    int64_t first_us, last_us;
    bool ascending;
    int64_t limit;
} residence_filter;

/* Calls on_each for the whole cluster's, in order of creation. It lends each for that
 * call alone. */
void residence_list(const scope *sc, const residence_filter *filter,
                    void (*on_each)(void *data, const sandbox *s), store_done done, void *data);

bool residence_has_quotas(const scope *sc);
/* Lets the quota checks of the next moments count what the team has on other nodes too. */
void residence_count_use(scope *sc, bool of_all_seen, store_done done, void *data);
