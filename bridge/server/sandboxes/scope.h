/* What one team sees of the registry. It is all that a handler is given, and what it does not show
 * is "not found".
 *
 * A team sees what it owns, and the operator sees everything. A name that a caller chose, such as a
 * volume's or an idempotency key, is looked up only among what the scope owns, so no team can take
 * or stand in for another's. A scope lasts until the process exits. */
#pragma once

#include "server/sandboxes/registry.h"

team *scope_team(const scope *sc);
scope *sandbox_owner(const sandbox *s);

/* Whether things of that owner can be found by their ids, and are listed. */
bool scope_sees(const scope *sc, const scope *owner);

/* ERR_DENIED for any but the operator's, saying that only the operator can do `what`. */
MUST_CHECK bool scope_require_operator(const scope *sc, const char *what, error *err);

/* As registry_find and registry_next; scope_previous walks from the oldest to the newest. */
sandbox *scope_find(const scope *sc, const char *id, error *err);
sandbox *scope_next(const scope *sc, const sandbox *previous);
sandbox *scope_previous(const scope *sc, const sandbox *next);
/* As scope_next, but the operator too gets only its own. For finding one by a name. */
sandbox *scope_next_own(const scope *sc, const sandbox *previous);

/* ERR_BUSY: the host is full, or a quota is reached. */
void scope_create(scope *owner, const sandbox_order *order, sandbox_created done, void *data);

/* The folder of a template's current version, by name or alias, as a new string. Every use of a
 * template's name comes through here. */
char *scope_find_template(const scope *sc, const char *name, error *err);
/* That version, for the caller to free. */
template *scope_open_template(const scope *sc, const char *name, error *err);
/* As template_catalog. */
json_t *scope_template_catalog(const scope *sc);

/* The limits of a sandbox made from that template by a caller who sets none. */
sandbox_limits scope_default_limits(const scope *sc, const template *t);

const registry_config *scope_config(const scope *sc);
/* The whole bridge's, and so NULL for any but the operator. */
const registry_counts *scope_counts(const scope *sc);

/* A team's scope, by its name, deleted or not. A team finds only itself. */
scope *scope_find_team(const scope *sc, const char *name, error *err);
/* Walks those that it finds: NULL gives the first, and follows the last. */
scope *scope_next_team(const scope *sc, const scope *previous);

/* How much of each quota the team holds now. */
void scope_quota_use(const scope *sc, int64_t used[QUOTA_COUNT]);

/* Charges the team's disk quota for files that are kept for it elsewhere, until they
 * are released. */
MUST_CHECK bool scope_reserve_disk(scope *sc, int64_t size_mb, error *err);
void scope_release_disk(scope *sc, int64_t size_mb);

/* For all that follow, done may fire before the function returns. */

/* Brings usage and the audit record up to date, for one of the sandboxes that it sees, or for all
 * if only_id is NULL. Never fails. */
void scope_read_meters(scope *sc, const char *only_id, store_done done, void *data);
/* Measures the disk that the team's things hold, and adds that to its usage. done may be NULL. */
void scope_measure_disk(scope *sc, store_done done, void *data);

/* Holds the team's sandboxes to its network policy and isolation, after those have changed. */
void scope_apply_rules(scope *sc, store_done done, void *data);

/* Gives the team's sandboxes the values that its secrets have now. */
void scope_apply_secrets(scope *sc, store_done done, void *data);

/* Not for the operator. */
bool scope_is_empty(const scope *sc);
void scope_delete_all(scope *sc, store_done done, void *data);
