/* Teams' API keys, and the tokens that each is given for a sandbox or a volume.
 *
 * Only a key's hash is kept. A token is derived from the key's id and a secret that the sandbox or
 * volume keeps, so it says which key got it and ends with that key. A key stays in memory until the
 * process exits. */
#pragma once

#include "protocol/api_key.h"
#include "server/teams/team.h"

enum { KEY_TOKEN_SIZE = 65, KEY_MAX_PER_TEAM = 100 };

typedef struct team_key team_key;
typedef struct key_list key_list;

key_list *key_list_load(uv_loop_t *loop, store *s, team_list *teams, error *err);

/* From here on, on_end fires once for each key that is revoked or expires. */
void key_list_watch(key_list *list, void (*on_end)(void *data, const team_key *k), void *data);

/* Stands for the key in the state folder. Its tokens are the secrets themselves. */
const team_key *key_of_operator(const key_list *list);

/* These find ended keys too, and give NULL for NULL. */
team_key *key_find(const key_list *list, const char *id);
/* The team's key that is that text. */
const team_key *key_recognise(const key_list *list, const char *text);
/* The team's key that a token claims to be from. */
const team_key *key_named_by_token(const key_list *list, const char *token);

/* Walks a team's keys, oldest first: NULL gives the first, and follows the last. */
team_key *key_next(const team *t, const team_key *previous);

const char *key_id(const team_key *k);
team *key_team(const team_key *k);
/* {"hash", "name"?, "created_ms", "expires_ms"?, "revoked_ms"?} */
const json_t *key_record(const team_key *k);

/* ERR_UNAUTHENTICATED, with the cause, once it is revoked or has expired. */
MUST_CHECK bool key_check_live(const team_key *k, error *err);

/* Writes the key's token for that secret, and returns it. */
const char *key_token(const team_key *k, const char *secret, char token[KEY_TOKEN_SIZE]);

typedef struct {
    const char *name;   /* optional */
    int64_t expires_ms; /* 0 is never */
    /* Both or neither: they bring back a key from a backup. */
    const char *id;
    const char *hash;
} key_order;

/* Fires exactly once, possibly before key_create returns. text is NULL for a key from a backup. */
typedef void (*key_created)(void *data, const team_key *k, const char *text, const error *err);
void key_create(key_list *list, team *t, const key_order *order, key_created done, void *data);

/* It ends at once, even if that cannot be stored. */
void key_revoke(team_key *k, store_done done, void *data);
