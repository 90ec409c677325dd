#include "sandbox/supervision.h"

#include "base/log.h"
#include "sandbox/capacity.h"
#include "sandbox/isolation/realm.h"
#include "sandbox/worker.h"
#include "supervisor/protocol.h"

#include <signal.h>
#include <sys/socket.h>

enum { STOP_TIMEOUT_MS = 20 * 1000, EXIT_TIMEOUT_MS = 5 * 1000 };

static void detach(sandbox *s)
{
    peer_free(TAKE(s->watch));
    peer_free(TAKE(s->spare));
    s->has_leftovers = true;
    capacity_leave(s);
}

void supervision_match_state(operation *op)
{
    if (op->sandbox->state == SANDBOX_RUNNING)
        supervision_thaw(op);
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
    log_warning("supervisor_lost", "sandbox", s->id);
    operation_start(s, &plan, (operation_input){0}, NULL, NULL);
}

bool supervision_attach(sandbox *s, error *err)
{
    static const peer_handlers handlers = {.on_frame = on_watch_frame, .on_close = on_watch_close};
    int socket = sandbox_connect(s, SANDBOX_SUPERVISOR, err);
    if (socket < 0)
        return false;
    struct ucred supervisor = {0};
    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &supervisor, &(socklen_t){sizeof supervisor});
    s->supervisor_pid = supervisor.pid;
    s->watch = peer_new(s->registry->loop, socket, &handlers, s);
    s->has_leftovers = false;
    capacity_occupy(s);
    AUTO_JSON json_t *request = json_pack("{ss}", "op", OP_WATCH);
    peer_send_json(s->watch, FRAME_JSON, request);
    return true;
}

json_t *supervision_network_policy(const registry_config *config, json_t *network)
{
    json_t *policy = json_copy(network);
    json_object_del(policy, "public");
    json_object_set_new(policy, "offline", json_boolean(config->no_network));
    /* A supervisor of 0.2.0 heeds "offline" only at its start. */
    if (config->no_network) {
        json_object_set_new(policy, "internet", json_false());
        json_object_del(policy, "allow");
    }
    if (config->opened_ranges)
        json_object_set(policy, "opened", config->opened_ranges);
    return policy;
}

static json_t *start_request(const sandbox *s)
{
    const sandbox_settings *settings = &s->settings;
    return json_pack("{ss ss ss si so sO so sb}", "op", OP_START, "id", s->id, "dir", s->dir,
                     "uid_slot", s->uid_slot, "limits", sandbox_limits_to_json(&settings->limits),
                     "env", settings->env, "network",
                     supervision_network_policy(s->registry->config, settings->network),
                     "checkpoints", !settings->no_checkpoints);
}

static void on_launched(void *data, json_t *result, const error *err)
{
    (void)result;
    operation *op = data;
    error failure = err ? *err : (error){0};
    if (!err && supervision_attach(op->sandbox, &failure)) {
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
    if (!s->realm)
        s->realm = realm_pool_get_version(s->registry->realms, s->template_dir, &op->failure);
    if (!s->realm) {
        op->failure.code = ERR_CONFLICT;
        error_prefix(&op->failure, "the template version that sandbox %s needs is gone", s->id);
        capacity_leave(s);
        return;
    }
    int socket = pooled_realm_launch(s->realm, &op->failure);
    if (socket < 0) {
        capacity_leave(s);
        return;
    }
    AUTO_JSON json_t *request = start_request(s);
    sandbox_call_on(s, socket, request, 0, on_launched, operation_await(op));
}

void supervision_freeze(operation *op)
{
    if (op->sandbox->watch)
        operation_call(op, json_pack("{ss}", "op", OP_PAUSE), SUPERVISION_CHECKPOINT_TIMEOUT_MS);
}

void supervision_freeze_for_copying(operation *op)
{
    if (op->sandbox->watch)
        operation_call(op,
                       json_pack("{ss sb}", "op", OP_PAUSE, "for_copying", !op->input.drop_memory),
                       SUPERVISION_CHECKPOINT_TIMEOUT_MS);
}

void supervision_thaw(operation *op)
{
    if (op->sandbox->watch)
        operation_call(op, json_pack("{ss}", "op", OP_RESUME), 0);
}

void supervision_note_sleep(operation *op)
{
    sandbox *s = op->sandbox;
    sandbox_set_state(s, s->watch ? SANDBOX_PAUSED : SANDBOX_HIBERNATED);
    operation_save(op, STORE_SYNCED);
}

void supervision_expect_exit(operation *op)
{
    const sandbox *s = op->sandbox;
    op->stops_supervisor = true;
    if (s->watch && s->supervisor_pid > 0 && op->supervisor_pidfd < 0)
        op->supervisor_pidfd = process_open(s->supervisor_pid);
}

static void on_stopped(void *data, json_t *result, const error *err)
{
    (void)result;
    (void)err;
    operation_settle(data, NULL);
}

void supervision_stop(operation *op)
{
    supervision_expect_exit(op);
    if (!op->sandbox->watch)
        return;
    AUTO_JSON json_t *request = json_pack("{ss}", "op", OP_STOP);
    sandbox_call(op->sandbox, SANDBOX_SUPERVISOR, request, STOP_TIMEOUT_MS, on_stopped,
                 operation_await(op));
}

static bool await_exit_and_sweep(void *data, error *err)
{
    (void)err;
    const operation *op = data;
    if (op->supervisor_pidfd >= 0 && !process_await(op->supervisor_pidfd, EXIT_TIMEOUT_MS)) {
        process_signal(op->supervisor_pidfd, SIGKILL);
        process_await(op->supervisor_pidfd, EXIT_TIMEOUT_MS);
    }
    realm_sweep(op->sandbox->id);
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
        worker_run(s->registry->loop, await_exit_and_sweep, on_cleared, operation_await(op));
}
