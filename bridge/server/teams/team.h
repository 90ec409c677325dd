/* Teams: who owns things, and what each may use. The operator is a team too, with no limits.
 *
 * A team stays in memory until the process exits, and a deleted team's name is never given out
 * again, so both a pointer and a stored name always mean the same team. */
#pragma once

#include "server/store/store.h"

#define TEAM_OPERATOR "operator"
#define TEAM_RECORD_KIND "team"

enum { TEAM_MAX_NAME_LEN = 40 };

typedef struct team team;
typedef struct team_list team_list;

typedef enum {
    QUOTA_SANDBOXES, /* that run */
    QUOTA_STORED_SANDBOXES,
    QUOTA_MEMORY_MB,
    QUOTA_CPUS,
    QUOTA_DISK_MB,
    QUOTA_REQUESTS_PER_SECOND,
    QUOTA_COUNT,
} team_quota;

/* As the API spells it, such as "maxSandboxes". */
const char *team_quota_name(team_quota quota);

typedef struct {
    int64_t quotas[QUOTA_COUNT]; /* 0 is no limit */
    const char *isolation;       /* the only kind that it may use, or NULL */
    json_t *network;             /* "internet", "allow" and "deny" of network_policy.h, or NULL */
} team_rules;

/* What a team has under way. None of it is stored. */
typedef struct {
    struct team_key *first_key; /* see key.h */
    struct turns *request_turns;
    int64_t last_request_ms; /* by the monotonic clock */
    unsigned open_requests;
    unsigned archive_streams;
    unsigned history_readers;
    unsigned reports;    /* of usage, and from the audit record */
    int64_t rate_due_ns; /* when its requests so far would be over, at the rate that it may have */
} team_activity;

team_activity *team_get_activity(const team *t);

/* Whether another team has made a request in the last few seconds. The operator does not count. */
bool team_has_company(const team *t);

const char *team_name(const team *t);
bool team_is_operator(const team *t);
bool team_is_deleted(const team *t);
int64_t team_created_us(const team *t);
/* Borrowed until the loop's next turn, since the operator may change them. */
const team_rules *team_get_rules(const team *t);

/* For a record's "team" field. NULL for the operator, whose records have none. */
const char *team_stored_name(const team *t);

team_list *team_list_load(store *s, error *err);
/* Takes in a record that another node has stored. */
team *team_list_apply(team_list *list, const char *name, json_t *record);

/* NULL means the operator. Finds a deleted team too. */
team *team_find(const team_list *list, const char *name, error *err);
/* Walks them all, the operator first: NULL gives the first, and follows the last. */
team *team_next(const team_list *list, const team *previous);

/* Each takes effect at once, and is undone if it cannot be stored. The rules are copied. done may
 * fire before the function returns. */
void team_create(team_list *list, const char *name, const team_rules *rules, store_done done,
                 void *data);
void team_set_rules(team *t, const team_rules *rules, store_done done, void *data);
void team_delete(team *t, store_done done, void *data);
