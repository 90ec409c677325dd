/* Only a sandbox's node can check its token, so anybody can have a node look for a sandbox. A few
 * in each period are looked for at once. The rest wait for the period's end, when one statement
 * says which of them exist. */
#include "base/alloc.h"
#include "server/api/cluster/private.h"
#include "server/cluster/queries.h"

enum { PERIOD_MS = 100, UNSCREENED_PER_PERIOD = 4 };

typedef struct asker {
    struct asker *next;
    char sandbox_id[SANDBOX_ID_SIZE];
    screened done;
    void *data;
} asker;

struct screening {
    uv_timer_t period;
    unsigned passed;
    asker *waiting;
};

static void on_answered(void *data, json_t *rows, const error *err)
{
    const json_t *existing = json_array_get(rows, 0);
    for (asker *left = data; left;) {
        AUTO_FREE asker *a = TAKE_VALUE(left, left->next);
        a->done(a->data, json_object_get(existing, a->sandbox_id) != NULL, err);
    }
}

static void end_period(uv_timer_t *timer)
{
    const router *r = timer->data;
    r->screening->passed = 0;
    asker *waiting = TAKE(r->screening->waiting);
    if (!waiting)
        return;
    json_t *ids = json_array();
    for (const asker *a = waiting; a; a = a->next)
        json_array_append_new(ids, json_string(a->sandbox_id));
    cluster_query(r->cluster, QUERY_FOR_REQUEST, "existing", json_pack("{so}", "ids", ids),
                  on_answered, waiting);
}

void screening_ask(router *r, const char *sandbox_id, screened done, void *data)
{
    if (!r->screening) {
        r->screening = xalloc(sizeof *r->screening);
        uv_timer_init(r->api->loop, &r->screening->period);
        r->screening->period.data = r;
    }
    struct screening *s = r->screening;
    if (s->passed == 0)
        uv_timer_start(&s->period, end_period, PERIOD_MS, 0);
    if (s->passed < UNSCREENED_PER_PERIOD) {
        s->passed++;
        done(data, true, NULL);
        return;
    }
    asker *a = xalloc(sizeof *a);
    *a = (asker){s->waiting, .done = done, .data = data};
    snprintf(a->sandbox_id, sizeof a->sandbox_id, "%s", sandbox_id);
    s->waiting = a;
}
