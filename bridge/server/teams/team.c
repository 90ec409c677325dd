#include "server/teams/team.h"

#include "base/alloc.h"
#include "base/clock.h"

#include <sys/param.h>
#include <sys/queue.h>

enum { FORMAT_VERSION = 1, COMPANY_MS = 5000 };

struct team {
    TAILQ_ENTRY(team) link;
    team_list *list;
    char name[TEAM_MAX_NAME_LEN + 1];
    json_t *record;   /* NULL if its creation could not be stored */
    json_t *stored;   /* the last record that was */
    unsigned writes;  /* under way */
    team_rules rules; /* borrows from record */
    team_activity *activity;
};

struct team_list {
    store *store;
    TAILQ_HEAD(, team) teams;
};

const char *team_quota_name(team_quota quota)
{
    static const char *const names[QUOTA_COUNT] = {
        [QUOTA_SANDBOXES] = "maxSandboxes", [QUOTA_STORED_SANDBOXES] = "maxStoredSandboxes",
        [QUOTA_MEMORY_MB] = "maxMemoryMB",  [QUOTA_CPUS] = "maxCpuCount",
        [QUOTA_DISK_MB] = "maxDiskMB",      [QUOTA_REQUESTS_PER_SECOND] = "maxRequestsPerSecond",
    };
    return names[quota];
}

team_activity *team_get_activity(const team *t)
{
    return t->activity;
}

bool team_has_company(const team *t)
{
    int64_t since_ms = MAX(clock_monotonic_ms() - COMPANY_MS, 0);
    const team *other;
    TAILQ_FOREACH (other, &t->list->teams, link) {
        if (other != t && other->activity->last_request_ms > since_ms)
            return true;
    }
    return false;
}

const char *team_name(const team *t)
{
    return t->name;
}

bool team_is_operator(const team *t)
{
    return t == TAILQ_FIRST(&t->list->teams);
}

bool team_is_deleted(const team *t)
{
    return !t->record || json_is_true(json_object_get(t->record, "deleted"));
}

int64_t team_created_us(const team *t)
{
    return json_get_integer(t->record, "created_us", 0);
}

const team_rules *team_get_rules(const team *t)
{
    return &t->rules;
}

const char *team_stored_name(const team *t)
{
    return team_is_operator(t) ? NULL : t->name;
}

static void use_record(team *t, json_t *record)
{
    json_incref(record);
    json_decref(t->record);
    t->record = record;
    t->rules.isolation = json_get_string(record, "isolation");
    t->rules.network = json_object_get(record, "network");
    for (team_quota quota = 0; quota < QUOTA_COUNT; quota++)
        t->rules.quotas[quota] = json_get_integer(record, team_quota_name(quota), 0);
}

static team *add(team_list *list, const char *name, json_t *stored)
{
    team *t = xalloc(sizeof *t);
    t->list = list;
    t->activity = xalloc(sizeof *t->activity);
    snprintf(t->name, sizeof t->name, "%s", name);
    t->stored = json_incref(stored);
    use_record(t, stored);
    TAILQ_INSERT_TAIL(&list->teams, t, link);
    return t;
}

team_list *team_list_load(store *s, error *err)
{
    AUTO_JSON json_t *records = store_load_versioned(s, TEAM_RECORD_KIND, FORMAT_VERSION, err);
    if (!records)
        return NULL;
    team_list *list = xalloc(sizeof *list);
    list->store = s;
    TAILQ_INIT(&list->teams);
    AUTO_JSON json_t *no_rules = json_object();
    add(list, TEAM_OPERATOR, no_rules);
    const char *name;
    json_t *record;
    json_object_foreach (records, name, record)
        add(list, name, record);
    return list;
}

team *team_list_apply(team_list *list, const char *name, json_t *record)
{
    team *t = team_find(list, name, NULL);
    if (!t)
        return add(list, name, record);
    json_decref(TAKE_VALUE(t->stored, json_incref(record)));
    if (t->writes == 0)
        use_record(t, record);
    return t;
}

team *team_next(const team_list *list, const team *previous)
{
    team *t = previous ? TAILQ_NEXT(previous, link) : TAILQ_FIRST(&list->teams);
    while (t && !t->record)
        t = TAILQ_NEXT(t, link);
    return t;
}

team *team_find(const team_list *list, const char *name, error *err)
{
    for (team *t = NULL; (t = team_next(list, t));) {
        if (strcmp(t->name, name ?: TEAM_OPERATOR) == 0)
            return t;
    }
    error_format(err, ERR_NOT_FOUND, "team %.100s was not found", name);
    return NULL;
}

typedef struct {
    team *team;
    json_t *record;
    store_done done;
    void *data;
} change;

static void on_saved(void *data, const error *err)
{
    AUTO_FREE change *c = data;
    team *t = c->team;
    json_decref(err ? c->record : TAKE_VALUE(t->stored, c->record));
    if (--t->writes == 0 && err)
        use_record(t, t->stored);
    c->done(c->data, err);
}

/* Consumes record. */
static void save(team *t, json_t *record, store_done done, void *data)
{
    change *c = xalloc(sizeof *c);
    *c = (change){t, record, done, data};
    use_record(t, record);
    t->writes++;
    store_write(t->list->store, TEAM_RECORD_KIND, t->name, record, STORE_SYNCED, on_saved, c);
}

static json_t *record_of(const team_rules *rules, int64_t created_us)
{
    json_t *record = json_pack("{si sI ss* so*}", "version", FORMAT_VERSION, "created_us",
                               (json_int_t)created_us, "isolation", rules->isolation, "network",
                               json_deep_copy(rules->network));
    for (team_quota quota = 0; quota < QUOTA_COUNT; quota++)
        json_object_set_new(record, team_quota_name(quota), json_integer(rules->quotas[quota]));
    return record;
}

static bool check_name(const team_list *list, const char *name, error *err)
{
    size_t len = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_");
    if (len == 0 || len > TEAM_MAX_NAME_LEN || name[len] || name[0] == '-')
        return error_set(err, ERR_INVALID,
                         "a team's name is 1 to %d lower-case letters, digits, _ or -, and does "
                         "not begin with -",
                         TEAM_MAX_NAME_LEN);
    const team *other = team_find(list, name, NULL);
    if (other && team_is_deleted(other))
        return error_set(err, ERR_CONFLICT,
                         "%s was the name of a deleted team, whose usage is kept under it", name);
    return !other || error_set(err, ERR_CONFLICT, "team %s exists already", name);
}

void team_create(team_list *list, const char *name, const team_rules *rules, store_done done,
                 void *data)
{
    error err;
    if (check_name(list, name, &err))
        save(add(list, name, NULL), record_of(rules, clock_epoch_ns() / 1000), done, data);
    else
        done(data, &err);
}

void team_set_rules(team *t, const team_rules *rules, store_done done, void *data)
{
    save(t, record_of(rules, team_created_us(t)), done, data);
}

void team_delete(team *t, store_done done, void *data)
{
    json_t *record = json_copy(t->record);
    json_object_set_new(record, "deleted", json_true());
    save(t, record, done, data);
}
