/* The audit record: audit/TEAM/DATE.jsonl in the state folder, which is only ever appended to.
 * docs/reference/audit.md describes the entries. */
#pragma once

#include "server/teams/team.h"

enum { AUDIT_DEFAULT_DAYS = 90 };

typedef struct audit audit;

/* It lasts until the process exits. */
audit *audit_new(uv_loop_t *loop, const char *state_dir, team_list *teams);

/* From now on, removes the files that are older than that. */
void audit_keep_for(audit *a, uint32_t days);

/* All but the action are optional. Never pass a secret, or any part of a request's body. */
typedef struct {
    const char *action;
    const char *key_id;
    const char *sandbox_id;
    int status;
    const char *detail;
    bool once_an_hour; /* for what repeats too often to tell of each time */
} audit_entry;

/* Once this returns, the entry survives the server's death. A failure is logged. */
void audit_add(audit *a, team *t, const audit_entry *entry);

typedef struct {
    const team *team;       /* NULL for all */
    const char *sandbox_id; /* these are optional, and borrowed until done */
    const char *key_id;
    const char *action;
    const char *text; /* anywhere in the entry */
    bool failures_only;
    int64_t first_us, last_us;
    bool oldest_first;
    size_t limit;
} audit_query;

/* Fires from the loop, with an array of entries or an error. Both are borrowed. */
typedef void (*audit_found)(void *data, json_t *entries, const error *err);
void audit_search(audit *a, const audit_query *query, audit_found done, void *data);

/* When an entry that was found was made. No two have the same time. */
int64_t audit_time_us(const json_t *entry);
/* Whether it tells of a refusal or an error. */
bool audit_is_failure(const json_t *entry);

/* The record of a whole cluster. */
typedef struct {
    void (*add)(void *remote, const team *t, const audit_entry *entry, int64_t time_us, span line);
    void (*search)(void *remote, const audit_query *query, audit_found done, void *data);
} audit_remote;

/* From now on every entry goes there too, and only that is searched. */
void audit_share(audit *a, const audit_remote *operations, void *remote);
