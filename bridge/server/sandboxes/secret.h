/* Values that header rules put into a sandbox's requests, and that no caller can read back.
 *
 * A secret is its stored record, which is replaced and never changed:
 * {version, id, name, team?, reference, current_version, metadata, created_us, updated_us, sealed}.
 * Its placeholder is SECRET_PLACEHOLDER_START, the reference, and "}". */
#pragma once

#include "server/sandboxes/scope.h"

#define SECRET_PLACEHOLDER_START "${e2b.secrets."
/* How a reference begins that is random, and not the secret's name. */
#define SECRET_RANDOM_START "v2."

#define SECRET_RECORD_KIND "secret"

MUST_CHECK bool secret_load_all(registry *r, error *err);
/* Puts a record in memory, or with NULL takes it out. It stores nothing. */
void secret_hold(registry *r, const char *id, json_t *record);

/* These three borrow until the loop's next turn. A name is sought among the scope's own. */
const json_t *secret_find(const scope *sc, const char *id_or_name, error *err);
/* From the oldest to the newest: NULL gives the first, and follows the last. */
const json_t *secret_next(const scope *sc, const json_t *previous);
scope *secret_owner(const scope *sc, const json_t *secret);

/* The value of the owner's secret with that reference, as a new string. */
json_t *secret_reveal(const scope *owner, span reference, error *err);

typedef struct {
    const char *name; /* only for a new one, as is the next */
    bool is_randomized;
    const char *value;
    json_t *metadata; /* strings by name; NULL keeps what it has */
} secret_order;

/* Each calls done with the record once that is stored, possibly before it returns. Running
 * sandboxes learn of a change through scope_apply_secrets. */
typedef void (*secret_done)(void *data, json_t *secret, const error *err);
void secret_create(scope *owner, const secret_order *order, secret_done done, void *data);
void secret_update(const scope *sc, const json_t *secret, const secret_order *order,
                   secret_done done, void *data);
void secret_delete(const scope *sc, const json_t *secret, secret_done done, void *data);

/* These bring back a record from a backup. If its id or name is taken, done gets no secret and no
 * error. */
MUST_CHECK bool secret_check_record(const scope *owner, const json_t *record, error *err);
void secret_restore(scope *owner, json_t *record, secret_done done, void *data);
