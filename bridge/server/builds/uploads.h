/* The archives that COPY steps take. The server never looks into one.
 *
 * Each belongs to one team, under the hash that its client gave. It lasts for two hours after it
 * was last asked for, and no longer than the server. */
#pragma once

#include "server/sandboxes/scope.h"

typedef struct upload_list upload_list;
typedef struct upload upload;
typedef struct upload_draft upload_draft;

/* Removes what an earlier server left. */
upload_list *upload_list_new(const char *state_dir);
/* Removes those that are due, and all of `owner`, which may be NULL. */
void upload_list_expire(upload_list *list, const scope *owner);

/* Each keeps the upload for longer. The second adds one that is missing. */
upload *upload_find(upload_list *list, const scope *owner, const char *hash);
upload *upload_reserve(upload_list *list, scope *owner, const char *hash, error *err);

/* By the id that `text` starts with. */
upload *upload_find_by_id(const upload_list *list, const char *text);

const char *upload_id(const upload *u);
scope *upload_owner(const upload *u);
/* For api_token. */
const char *upload_secret(const upload *u);
/* NULL until its content has arrived. */
const char *upload_path(const upload *u);

/* Sets room aside for that many bytes, in the team's disk quota too. */
upload_draft *upload_draft_new(upload *u, uint64_t len, error *err);
/* Blocks. Any thread may call it. */
MUST_CHECK bool upload_draft_write(upload_draft *draft, span bytes, error *err);
/* Frees the draft. If it is whole, it becomes the upload's content. */
void upload_draft_end(upload_draft *draft, bool is_whole);
