/* A team's quotas over all nodes. Each sandbox's row says how much of them it uses. */
#include "base/alloc.h"
#include "base/clock.h"
#include "server/cluster/queries.h"
#include "server/cluster/records.h"
#include "server/sandboxes/cluster/residence.h"
#include "server/sandboxes/cluster/stay.h"
#include "server/sandboxes/quota.h"
#include "server/sandboxes/record.h"

/* A count is for the request that asked for it. An older one could refuse what now fits. */
enum { COUNT_LASTS_MS = 2000 };

static void note_elsewhere(scope *sc, const json_t *counts)
{
    for (team_quota q = 0; q < QUOTA_COUNT; q++)
        sc->used_elsewhere[q] = json_integer_value(json_array_get(counts, q));
    sc->elsewhere_until_ms = clock_monotonic_ms() + COUNT_LASTS_MS;
}

bool residence_has_quotas(const scope *sc)
{
    const int64_t *quotas = team_get_rules(sc->team)->quotas;
    team_quota q = 0;
    while (q <= QUOTA_DISK_MB && quotas[q] == 0)
        q++;
    return q <= QUOTA_DISK_MB;
}

typedef struct {
    registry *registry;
    operation *op;
    operation_step admit;
    store_done done;
    void *data;
} counting;

static void on_counted(void *data, json_t *rows, const error *err)
{
    AUTO_FREE counting *c = data;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        note_elsewhere(registry_owner_of(c->registry, row, NULL),
                       json_object_get(row, "elsewhere"));
    }
    c->done(c->data, err);
}

void residence_count_use(scope *sc, bool of_all_seen, store_done done, void *data)
{
    json_t *teams = of_all_seen ? json_array() : json_pack("[s]", team_name(sc->team));
    for (const scope *each = NULL; of_all_seen && (each = scope_next_team(sc, each));)
        json_array_append_new(teams, json_string(team_name(each->team)));
    counting *c = xalloc(sizeof *c);
    *c = (counting){sc->registry, .done = done, .data = data};
    cluster_query(cluster_of(sc->registry), QUERY_FOR_REQUEST, "count_use",
                  json_pack("{so}", "teams", teams), on_counted, c);
}

static bool read_verdict(scope *owner, const json_t *row, error *err)
{
    int64_t q = json_get_integer(row, "quota", -1);
    if (q >= 0 && q <= QUOTA_DISK_MB)
        return quota_refuse(owner, (team_quota)q,
                            json_get_integer(row, "used", 0) +
                                (q == QUOTA_DISK_MB ? owner->other_disk_mb : 0),
                            json_get_integer(row, "more", 0), err);
    return cluster_check_refusal(json_get_string(row, "refusal"), SANDBOX_RECORD_KIND, err);
}

static void on_judged(void *data, json_t *rows, const error *err)
{
    AUTO_FREE counting *c = data;
    operation *op = c->op;
    if (!err && read_verdict(op->sandbox->owner, json_array_get(rows, 0), &op->failure))
        c->admit(op);
    operation_settle(op, err);
}

static json_t *room_of(const scope *owner)
{
    const int64_t *quotas = team_get_rules(owner->team)->quotas;
    json_t *room = json_array();
    for (team_quota q = 0; q <= QUOTA_DISK_MB; q++) {
        int64_t taken = q == QUOTA_DISK_MB ? owner->other_disk_mb : 0;
        json_array_append_new(room, quotas[q] ? json_integer(quotas[q] - taken) : json_null());
    }
    return room;
}

bool stay_delays_admission(operation *op, operation_step admit)
{
    const sandbox *s = op->sandbox;
    if (!s->stay || op->is_admitted || !residence_has_quotas(s->owner))
        return false;
    op->is_admitted = op->claims_running = true;
    AUTO_JSON json_t *record = record_from_sandbox(s);
    op->claims_running = false;
    counting *c = xalloc(sizeof *c);
    *c = (counting){.op = operation_await(op), .admit = admit};
    cluster_query(cluster_of(s->registry), QUERY_FOR_REQUEST, "admit",
                  json_pack("{so so}", "change", cluster_change_of_home(s->id, record), "room",
                            room_of(s->owner)),
                  on_judged, c);
    return true;
}
