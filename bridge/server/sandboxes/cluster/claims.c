#include "server/sandboxes/cluster/claims.h"

#include "base/alloc.h"
#include "base/log.h"
#include "server/sandboxes/cluster/seat.h"
#include "server/sandboxes/cluster/stay.h"
#include "server/sandboxes/record.h"

typedef struct {
    registry *registry;
    cluster_answered done;
    void *data;
} claim;

static bool take_sandbox(registry *r, const char *id, json_t *record, error *err)
{
    if (registry_find(r, id, NULL))
        return true;
    /* The row may be on its way out too. If it is not, it is asked for again. */
    if (json_object_get(r->node->departing, id)) {
        r->node->is_unsure = true;
        return true;
    }
    stay_localise(r, record);
    sandbox *s = record_to_sandbox(r, id, record, err);
    if (!s)
        return false;
    s->stay->is_away = true;
    s->version = template_pool_get_version(r->templates, s->template_dir, NULL);
    registry_add(s);
    if (s->state == SANDBOX_PAUSED) {
        sandbox_set_state(s, SANDBOX_HIBERNATED);
        stay_save(s, NULL, NULL);
    }
    sandbox_unref(s);
    return true;
}

static void on_claimed(void *data, json_t *rows, const error *err)
{
    AUTO_FREE claim *c = data;
    error failure = err ? *err : (error){0};
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const char *id = json_get_string(json_array_get(rows, i), "id");
        json_t *record = json_object_get(json_array_get(rows, i), "record");
        if (json_is_object(record) &&
            !(strchr(id, '/') ? seat_take : take_sandbox)(c->registry, id, record, &failure)) {
            log_error("claim_not_taken", "id", id, "cause", failure.message);
            failure.code = ERR_INTERNAL;
        }
    }
    bool has_failed = failure.code != ERR_NONE;
    c->registry->node->is_unsure |= has_failed;
    c->done(c->data, has_failed ? NULL : rows, has_failed ? &failure : NULL);
}

void claims_run(registry *r, query_cause cause, const char *statement, json_t *argument,
                cluster_answered done, void *data)
{
    claim *c = xalloc(sizeof *c);
    *c = (claim){r, done, data};
    cluster_query(cluster_of(r), cause, statement, argument, on_claimed, c);
}
