/* Encrypts what must not be read from the store, a snapshot or an export.
 *
 * The key comes from the operator, or else from a file in the state folder that is made at its
 * first use. What is sealed names its purpose and its owner, and opens for no other. */
#pragma once

#include "base/json.h"

#define VAULT_KEY_VARIABLE "CELLBRIDGE_SECRETS_KEY"

enum { VAULT_MIN_KEY_LEN = 32 };

typedef struct vault vault;

/* given_key may be NULL. The vault lasts until the process exits. */
vault *vault_open(const char *state_dir, const char *given_key, error *err);

/* An object, as a new string. Equal input gives an equal string, so orders can be compared. */
json_t *vault_seal(vault *v, const char *purpose, const char *owner, const json_t *object,
                   error *err);

/* The object, or NULL if `sealed` is NULL, damaged or another's. */
json_t *vault_unseal(const vault *v, const char *purpose, const char *owner, const char *sealed);
