#include "server/sandboxes/supervision.h"

#include "base/alloc.h"
#include "base/log.h"
#include "base/worker.h"
#include "protocol/stored_contexts.h"
#include "protocol/supervisor.h"
#include "server/sandboxes/capacity.h"
#include "server/sandboxes/cluster/stay.h"
#include "server/sandboxes/egress.h"
#include "server/sandboxes/meter.h"
#include "server/sandboxes/volume.h"

/* A copy's first start may have many hard-linked files to copy. */
enum { START_TIMEOUT_MS = 10 * 60 * 1000 };
enum { STOP_TIMEOUT_MS = 20 * 1000, MAX_CAUSE_LEN = 1000 };

static void detach(sandbox *s)
{
    meter_charge_time(s);
    peer_free(TAKE(s->watch));
    peer_free(TAKE(s->spare));
    s->has_leftovers = true;
    capacity_leave(s);
}

static bool freeze_on_worker(void *data, error *err)
{
    const sandbox *s = ((operation *)data)->sandbox;
    return isolation_freeze(sandbox_isolation(s), s->dir, true, err);
}

void supervision_match_state(operation *op)
{
    if (op->sandbox->state == SANDBOX_RUNNING)
        supervision_thaw(op);
    else if (op->sandbox->state == SANDBOX_PAUSED && op->has_saved_memory && op->sandbox->watch)
        operation_work(op, freeze_on_worker);
    else if (op->sandbox->state == SANDBOX_PAUSED)
        supervision_freeze(op);
}

/* A running sandbox stays so, and starts again at its next use, as after a reboot. */
static void note_loss(operation *op)
{
    if (op->sandbox->state == SANDBOX_PAUSED)
        supervision_note_sleep(op);
}

static void on_watch_frame(void *owner, frame *f)
{
    static const operation_plan plan = {.steps = {supervision_match_state}};
    sandbox *s = owner;
    AUTO_JSON json_t *report = frame_json(f, NULL);
    meter_note_watch(s, report);
    const char *state = json_get_string(report, "state");
    if (state && strcmp(state, sandbox_state_name(s->state)) != 0)
        operation_start(s, &plan, (operation_input){0}, NULL, NULL);
}

static void on_watch_close(void *owner, const error *why)
{
    static const operation_plan plan = {.steps = {supervision_clear, note_loss}};
    (void)why;
    sandbox *s = owner;
    detach(s);
    const operation *current = STAILQ_FIRST(&s->operations);
    if (s->state == SANDBOX_KILLED || (current && current->stops_supervisor))
        return;
    s->registry->counts.supervisors_lost++;
    sandbox_audit(s, "processes lost", NULL);
    log_warning("supervisor_lost", "sandbox", s->id);
    operation_start(s, &plan, (operation_input){0}, NULL, NULL);
}

bool supervision_attach(sandbox *s, error *err)
{
    static const peer_handlers handlers = {.on_frame = on_watch_frame, .on_close = on_watch_close};
    int socket = sandbox_connect(s, SANDBOX_SUPERVISOR, err);
    if (socket < 0)
        return false;
    s->watch = peer_new(s->registry->loop, socket, &handlers, s);
    s->has_leftovers = false;
    capacity_occupy(s);
    AUTO_JSON json_t *request = json_pack("{ss}", "op", OP_WATCH);
    peer_send_json(s->watch, FRAME_JSON, request);
    return true;
}

static void note_start(sandbox *s, const json_t *answer)
{
    AUTO_FREE char *loss = stay_take_loss(s);
    const char *cause = loss ?: json_get_string(answer, "lost_memory");
    s->boots += !json_is_true(json_object_get(answer, "woke"));
    s->was_saved = s->wants_fresh_seeds = false;
    free(s->lost_memory);
    s->lost_memory = cause ? xstrndup(cause, MAX_CAUSE_LEN) : NULL;
    if (cause)
        log_warning("memory_lost", "sandbox", s->id, "cause", s->lost_memory);
}

static void on_launched(void *data, json_t *result, const error *err)
{
    operation *op = data;
    if (!err)
        note_start(op->sandbox, result);
    error failure = err ? *err : (error){0};
    if (!err && supervision_attach(op->sandbox, &failure)) {
        meter_restart(op->sandbox);
        operation_settle(op, NULL);
        return;
    }
    detach(op->sandbox);
    /* To a caller, ERR_UNAVAILABLE says that the sandbox is gone or asleep. */
    if (failure.code == ERR_UNAVAILABLE || failure.code == ERR_NOT_FOUND)
        failure.code = ERR_INTERNAL;
    error_prefix(&failure, "start sandbox %s", op->sandbox->id);
    operation_settle(op, &failure);
}

void supervision_launch(operation *op)
{
    sandbox *s = op->sandbox;
    if (stay_delays_launch(op, supervision_launch))
        return;
    if (!s->version)
        s->version =
            template_pool_get_version(s->registry->templates, s->template_dir, &op->failure);
    if (!s->version) {
        op->failure.code = ERR_CONFLICT;
        error_prefix(&op->failure, "the template version that sandbox %s needs is gone", s->id);
        capacity_leave(s);
        return;
    }
    const sandbox_settings *settings = &s->settings;
    AUTO_JSON json_t *policy = egress_policy(s, settings->network, &op->failure);
    AUTO_JSON json_t *trust = egress_trust(s);
    AUTO_JSON json_t *env = json_copy(settings->env);
    json_object_update(env, json_object_get(trust, "env"));
    AUTO_JSON json_t *mounts = volume_resolve_mounts(s->owner, settings->mounts, &op->failure);
    isolation_spec spec = {sandbox_place(s),
                           sandbox_template(s),
                           settings->limits,
                           env,
                           .network = policy,
                           .mounts = mounts,
                           .kind = settings->isolation,
                           .platform = s->registry->config->gvisor_platform};
    int socket = policy && mounts ? isolation_start(sandbox_isolation(s), &spec, &op->failure) : -1;
    if (socket < 0) {
        capacity_leave(s);
        return;
    }
    AUTO_JSON json_t *request = json_pack("{ss so sO sb}", "op", OP_START, "limits",
                                          sandbox_limits_to_json(&settings->limits), "env", env,
                                          "checkpoints", !settings->no_checkpoints);
    json_object_set(request, "certificate", json_object_get(trust, "certificate"));
    json_object_set_new(request, "fresh_seeds", json_boolean(s->wants_fresh_seeds));
    sandbox_call_on(s, socket, request, START_TIMEOUT_MS, on_launched, operation_await(op));
}

static void settle_anyway(void *data, json_t *result, const error *err)
{
    (void)result;
    (void)err;
    operation_settle(data, NULL);
}

/* A sandbox that isolation does not hold is not frozen by it. */
static bool thaw_on_worker(void *data, error *err)
{
    const sandbox *s = ((operation *)data)->sandbox;
    return isolation_freeze(sandbox_isolation(s), s->dir, false, err) ||
           err->code == ERR_UNAVAILABLE;
}

static void call_to_trust(operation *op, sandbox_done done)
{
    AUTO_JSON json_t *request = egress_trust(op->sandbox);
    if (!request)
        return;
    json_object_set_new(request, "op", json_string(OP_TRUST));
    sandbox_call(op->sandbox, SANDBOX_SUPERVISOR, request, 0, done, operation_await(op));
}

static void on_trusted(void *data, json_t *result, const error *err)
{
    (void)result;
    error failure;
    if (err)
        error_format(&failure, ERR_CONFLICT,
                     "the policy is in force, but HTTPS to the domains of its rules will fail: %s",
                     err->message);
    operation_settle(data, err ? &failure : NULL);
}

void supervision_trust(operation *op)
{
    if (op->sandbox->watch && op->sandbox->state == SANDBOX_RUNNING)
        call_to_trust(op, on_trusted);
}

/* A sandbox that will not take the certificate harms only itself. */
void supervision_trust_for_team(operation *op)
{
    const sandbox *s = op->sandbox;
    if (s->watch && s->state == SANDBOX_RUNNING && egress_is_inspected(s))
        call_to_trust(op, settle_anyway);
}

/* It may have got its first header rule while it was frozen. */
static void resume_supervisor(void *data, const error *err)
{
    operation *op = data;
    if (!err) {
        call_to_trust(op, settle_anyway);
        operation_call(op, json_pack("{ss}", "op", OP_RESUME), 0);
    }
    operation_settle(op, err);
}

void supervision_thaw(operation *op)
{
    if (op->sandbox->watch)
        worker_run(op->sandbox->registry->loop, thaw_on_worker, resume_supervisor,
                   operation_await(op));
}

static void undo_pause(void *data, const error *err)
{
    operation *op = data;
    if (err && op->sandbox->state == SANDBOX_RUNNING)
        supervision_thaw(op);
    operation_settle(op, err);
}

static void freeze_when_paused(void *data, json_t *result, const error *err)
{
    operation *op = data;
    if (err) {
        operation_settle(op, err);
        return;
    }
    json_object_update(op->result, result);
    worker_run(op->sandbox->registry->loop, freeze_on_worker, undo_pause, op);
}

static void pause_and_freeze(operation *op, const char *manner)
{
    AUTO_JSON json_t *request = json_pack("{ss}", "op", OP_PAUSE);
    if (manner)
        json_object_set_new(request, manner, json_true());
    if (op->sandbox->watch)
        sandbox_call(op->sandbox, SANDBOX_SUPERVISOR, request, SUPERVISION_CHECKPOINT_TIMEOUT_MS,
                     freeze_when_paused, operation_await(op));
}

void supervision_freeze(operation *op)
{
    pause_and_freeze(op, NULL);
}

void supervision_freeze_for_copying(operation *op)
{
    if (op->input.drop_memory)
        supervision_freeze(op);
    else
        pause_and_freeze(op, operation_is_exact(op) ? "briefly" : "for_copying");
}

static bool save_on_worker(void *data, error *err)
{
    operation *op = data;
    op->has_saved_memory = isolation_save(sandbox_isolation(op->sandbox), op->sandbox->dir, err);
    return op->has_saved_memory;
}

void supervision_save_memory(operation *op)
{
    if (!operation_is_exact(op) || !op->sandbox->watch)
        return;
    json_object_set_new(op->result, "not_kept", json_array());
    operation_work(op, save_on_worker);
}

void supervision_thaw_if_unsaved(operation *op)
{
    if (json_object_get(op->result, "needs_thaw"))
        supervision_thaw(op);
}

void supervision_freeze_again(operation *op)
{
    if (json_object_del(op->result, "needs_thaw") == 0)
        supervision_freeze_for_copying(op);
}

/* The last server may have died between telling the supervisor and the freezer. */
static void match_freezer(operation *op)
{
    if (op->sandbox->watch)
        operation_work(op,
                       op->sandbox->state == SANDBOX_PAUSED ? freeze_on_worker : thaw_on_worker);
}

static void save_if_able(operation *op)
{
    AUTO_JSON json_t *request = json_pack("{ss}", "op", OP_CHECKPOINT);
    sandbox_call(op->sandbox, SANDBOX_SUPERVISOR, request, SUPERVISION_CHECKPOINT_TIMEOUT_MS,
                 settle_anyway, operation_await(op));
}

static bool mark_unasked_on_worker(void *data, error *err)
{
    return stored_contexts_expect_no_rebuild(((operation *)data)->sandbox->dir, err);
}

static void mark_unasked(operation *op)
{
    operation_work(op, mark_unasked_on_worker);
}

/* What isolation does not hold, such as a sandbox that 0.2.0 started, lacks today's guards. It is
 * saved and ended, and comes back as after a reboot. */
void supervision_take_over(sandbox *s)
{
    static const operation_plan held = {.steps = {match_freezer}};
    static const operation_plan foreign = {
        .steps = {save_if_able, supervision_stop, supervision_clear, note_loss, mark_unasked}};
    operation_start(s, isolation_holds(sandbox_isolation(s), s->dir) ? &held : &foreign,
                    (operation_input){0}, NULL, NULL);
}

void supervision_note_sleep(operation *op)
{
    sandbox *s = op->sandbox;
    sandbox_set_state(s, s->watch ? SANDBOX_PAUSED : SANDBOX_HIBERNATED);
    operation_save(op, STORE_SYNCED);
}

void supervision_expect_exit(operation *op)
{
    op->stops_supervisor = true;
}

static void stop_once_metered(void *data, json_t *result, const error *err)
{
    operation *op = data;
    AUTO_JSON json_t *request = json_pack("{ss}", "op", OP_STOP);
    /* A kill may have cut a save short, after which the supervisor stands still. */
    const sandbox *s = op->sandbox;
    if (s->watch && !(s->state == SANDBOX_KILLED && sandbox_saves_memory(s)))
        sandbox_call(op->sandbox, SANDBOX_SUPERVISOR, request, STOP_TIMEOUT_MS, settle_anyway, op);
    else
        settle_anyway(op, result, err);
}

void supervision_stop(operation *op)
{
    supervision_expect_exit(op);
    meter_read(op->sandbox, stop_once_metered, operation_await(op));
}

static bool stop_on_worker(void *data, error *err)
{
    (void)err;
    const sandbox *s = ((operation *)data)->sandbox;
    isolation_stop(sandbox_isolation(s), s->dir);
    return true;
}

static void on_cleared(void *data, const error *err)
{
    operation *op = data;
    detach(op->sandbox);
    op->sandbox->has_leftovers = false;
    operation_settle(op, err);
}

void supervision_clear(operation *op)
{
    const sandbox *s = op->sandbox;
    if (s->watch ? op->stops_supervisor : s->has_leftovers)
        worker_run(s->registry->loop, stop_on_worker, on_cleared, operation_await(op));
}
