#include "server/sandboxes/cluster/shared.h"

#include "base/alloc.h"
#include "server/cluster/queries.h"
#include "server/cluster/records.h"
#include "server/sandboxes/cluster/stay.h"
#include "server/sandboxes/secret.h"

/* The node that took the request answers it only once the new rules are in force here too. */
static void on_team(void *data, const char *name, json_t *record)
{
    registry *r = data;
    team *t = record ? team_list_apply(r->teams, name, record) : NULL;
    if (t && !team_is_deleted(t))
        scope_apply_rules(registry_scope(r, t), cluster_end_effect,
                          cluster_begin_effect(cluster_of(r)));
}

static void on_secret(void *data, const char *id, json_t *record)
{
    registry *r = data;
    const json_t *known = record ?: json_object_get(r->secrets, id);
    scope *owner = known ? registry_owner_of(r, known, NULL) : NULL;
    if (!owner)
        return;
    secret_hold(r, id, record);
    scope_apply_secrets(owner, cluster_end_effect, cluster_begin_effect(cluster_of(r)));
}

static void add_entry(void *c, const team *t, const audit_entry *entry, int64_t time_us, span line)
{
    bool is_failure = entry->status >= 400 || strstr(entry->action, "refused");
    cluster_add_audit(c, json_pack("{sI ss ss* ss* sb so}", "time_us", (json_int_t)time_us, "team",
                                   team_name(t), "sandbox_id", entry->sandbox_id, "key_id",
                                   entry->key_id, "is_failure", is_failure, "line",
                                   json_from_text(line)));
}

static json_t *text_or_nothing(const char *text)
{
    return text ? json_from_text(span_of(text)) : NULL;
}

static void search(void *c, const audit_query *query, audit_found done, void *data)
{
    json_t *argument = json_pack(
        "{ss* so* so* so* so* sb sI sI sb sI}", "team", query->team ? team_name(query->team) : NULL,
        "sandbox_id", text_or_nothing(query->sandbox_id), "key_id", text_or_nothing(query->key_id),
        "action", text_or_nothing(query->action), "text", text_or_nothing(query->text),
        "failures_only", query->failures_only, "first_us", (json_int_t)query->first_us, "last_us",
        (json_int_t)query->last_us, "ascending", query->oldest_first, "limit",
        (json_int_t)query->limit);
    cluster_flush(c);
    cluster_query(c, QUERY_FOR_REQUEST, "search_audit", argument, done, data);
}

void shared_watch(registry *r)
{
    static const audit_remote remote = {add_entry, search};
    store_watch(r->store, TEAM_RECORD_KIND, on_team, r);
    store_watch(r->store, SECRET_RECORD_KIND, on_secret, r);
    audit_share(r->audit, &remote, cluster_of(r));
}
