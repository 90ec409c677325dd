/* What is done to all that a team owns, when its rules change or it is deleted. */
#include "base/alloc.h"
#include "server/sandboxes/batch.h"
#include "server/sandboxes/kind_rules.h"
#include "server/sandboxes/lifecycle.h"
#include "server/sandboxes/operation.h"
#include "server/sandboxes/secret.h"
#include "server/sandboxes/snapshot.h"
#include "server/sandboxes/volume.h"

#include <assert.h>

enum { CHANGED_AT_ONCE = 8 };

typedef struct {
    scope *scope;
    store_done done;
    void *data;
} sweep;

static void for_each_sandbox(scope *sc, void (*action)(sandbox *, sandbox_done, void *),
                             void (*after)(void *, const batch *), store_done done, void *data)
{
    sweep *w = xalloc(sizeof *w);
    *w = (sweep){sc, done, data};
    batch *b = batch_new(CHANGED_AT_ONCE);
    for (sandbox *s = NULL; (s = scope_next_own(sc, s));)
        batch_add(b, s);
    batch_run(b, action, after, w);
}

static void apply_rules(sandbox *s, sandbox_done done, void *data)
{
    bool must_sleep =
        s->state != SANDBOX_HIBERNATED && s->state != SANDBOX_KILLED && !kind_rules_check(s, NULL);
    lifecycle_reapply_network(s, must_sleep ? NULL : done, data);
    if (must_sleep)
        lifecycle_hibernate(s, done, data);
}

static void on_applied(void *data, const batch *finished)
{
    AUTO_FREE sweep *w = data;
    w->done(w->data, batch_failure(finished));
}

void scope_apply_rules(scope *sc, store_done done, void *data)
{
    for_each_sandbox(sc, apply_rules, on_applied, done, data);
}

/* Rules may be on their way to a sandbox that is in the middle of a change. */
static void apply_secrets(sandbox *s, sandbox_done done, void *data)
{
    bool may_have_rules = json_object_get(s->settings.network, "sealed");
    const operation *op;
    STAILQ_FOREACH (op, &s->operations, link)
        may_have_rules = may_have_rules || json_object_get(op->input.network, "sealed");
    AUTO_JSON json_t *nothing = json_object();
    if (may_have_rules)
        lifecycle_reapply_network(s, done, data);
    else
        done(data, nothing, NULL);
}

void scope_apply_secrets(scope *sc, store_done done, void *data)
{
    for_each_sandbox(sc, apply_secrets, on_applied, done, data);
}

bool scope_is_empty(const scope *sc)
{
    int64_t used[QUOTA_COUNT];
    scope_quota_use(sc, used);
    return used[QUOTA_STORED_SANDBOXES] == 0 && !snapshot_next(sc, NULL) &&
           !volume_next(sc, NULL) && !secret_next(sc, NULL);
}

static void on_volume_deleted(void *data, const volume *v, const error *err);

static void delete_next(void *data, json_t *result, const error *err)
{
    (void)result;
    sweep *w = data;
    snapshot *snap = err ? NULL : snapshot_next(w->scope, NULL);
    volume *v = err ? NULL : volume_next(w->scope, NULL);
    const json_t *secret = err ? NULL : secret_next(w->scope, NULL);
    if (snap) {
        snapshot_delete(snap, delete_next, w);
    } else if (v) {
        volume_delete(v, on_volume_deleted, w);
    } else if (secret) {
        secret_delete(w->scope, secret, delete_next, w);
    } else {
        w->done(w->data, err);
        free(w);
    }
}

static void on_volume_deleted(void *data, const volume *v, const error *err)
{
    (void)v;
    delete_next(data, NULL, err);
}

static void kill_if_alive(sandbox *s, sandbox_done done, void *data)
{
    if (s->state == SANDBOX_KILLED)
        lifecycle_wait(s, done, data);
    else
        lifecycle_kill(s, done, data);
}

static void on_killed(void *data, const batch *finished)
{
    delete_next(data, NULL, batch_failure(finished));
}

void scope_delete_all(scope *sc, store_done done, void *data)
{
    assert(!team_is_operator(sc->team));
    for_each_sandbox(sc, kill_if_alive, on_killed, done, data);
}
