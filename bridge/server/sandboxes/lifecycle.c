/* Each change is made first and stored second. A server that dies between the two finds a sandbox
 * that is not as its record says, and supervision_attach goes by the record. */
#include "server/sandboxes/lifecycle.h"

#include "base/clock.h"
#include "protocol/supervisor.h"
#include "server/sandboxes/capacity.h"
#include "server/sandboxes/cluster/stay.h"
#include "server/sandboxes/egress.h"
#include "server/sandboxes/expiry.h"
#include "server/sandboxes/kind_rules.h"
#include "server/sandboxes/meter.h"
#include "server/sandboxes/quota.h"
#include "server/sandboxes/shortage.h"
#include "server/sandboxes/supervision.h"

/* A sandbox that traffic wakes lives at least this long, as on E2B. */
enum { MIN_AUTO_RESUME_S = 300 };

static void save(operation *op)
{
    operation_save(op, STORE_SYNCED);
}

static void require_running(operation *op)
{
    const sandbox *s = op->sandbox;
    if (s->state != SANDBOX_RUNNING)
        error_format(&op->failure, ERR_CONFLICT, "sandbox %s is %s", s->id,
                     sandbox_state_name(s->state));
}

static bool forget_variables_on_worker(void *data, error *err)
{
    const operation *op = data;
    return isolation_forget_variables(sandbox_isolation(op->sandbox), op->sandbox->dir, err);
}

static void forget_variables(operation *op)
{
    if (op->input.drop_memory)
        operation_work(op, forget_variables_on_worker);
}

static void require_allowed_kind(operation *op)
{
    error err;
    if (!kind_rules_check(op->sandbox, &err))
        op->failure = err;
}

static void start_or_thaw(operation *op)
{
    if (op->sandbox->watch)
        supervision_thaw(op);
    else
        supervision_launch(op);
}

/* Were this record lost in a power cut, the sandbox would be found asleep, which costs nothing
 * unless its retention then ran out. So waking need not wait for the disk. */
static void mark_awake(operation *op)
{
    sandbox *s = op->sandbox;
    if (s->state == SANDBOX_RUNNING)
        return;
    sandbox_set_timeout(s, op->input.seconds);
    sandbox_set_state(s, SANDBOX_RUNNING);
    operation_save(op, s->settings.retention_s > 0 ? STORE_SYNCED : STORE_WRITTEN);
}

static void admit_traffic(operation *op)
{
    const sandbox *s = op->sandbox;
    if (s->state == SANDBOX_RUNNING)
        op->satisfied = s->watch != NULL;
    else if (!s->settings.auto_resume)
        error_format(&op->failure, ERR_UNAVAILABLE,
                     "sandbox %s was not found running: it is %s, and connect wakes it", s->id,
                     sandbox_state_name(s->state));
    bool too_short = s->timeout_s > 0 && s->timeout_s < MIN_AUTO_RESUME_S;
    op->input.seconds = too_short ? MIN_AUTO_RESUME_S : s->timeout_s;
}

void lifecycle_ensure_running(sandbox *s, sandbox_done done, void *data)
{
    static const operation_plan plan = {.steps = {admit_traffic, require_allowed_kind,
                                                  supervision_clear, shortage_await_place,
                                                  start_or_thaw, mark_awake}};
    operation_start(s, &plan, (operation_input){0}, done, data);
}

void lifecycle_wait(sandbox *s, sandbox_done done, void *data)
{
    static const operation_plan plan = {0};
    operation_start(s, &plan, (operation_input){0}, done, data);
}

static void extend_if_running(operation *op)
{
    sandbox *s = op->sandbox;
    int64_t seconds = op->input.seconds;
    json_object_set_new(op->result, "resumed", json_boolean(s->state != SANDBOX_RUNNING));
    if (seconds == LIFECYCLE_SAME_TIMEOUT)
        op->input.seconds = s->timeout_s;
    if (s->state != SANDBOX_RUNNING)
        return;
    op->input.drop_memory = false;
    op->satisfied = s->watch != NULL;
    bool later = seconds == 0 || clock_epoch_ms() + seconds * 1000 > s->deadline_ms;
    if (s->deadline_ms > 0 && seconds != LIFECYCLE_SAME_TIMEOUT && later) {
        sandbox_set_timeout(s, seconds);
        save(op);
    }
}

static void stop_to_drop_memory(operation *op)
{
    if (op->input.drop_memory)
        supervision_stop(op);
}

void lifecycle_resume(sandbox *s, lifecycle_resumption how, sandbox_done done, void *data)
{
    static const operation_plan plan = {
        .steps = {extend_if_running, require_allowed_kind, stop_to_drop_memory, supervision_clear,
                  forget_variables, shortage_await_place, start_or_thaw, mark_awake}};
    operation_input input = {.seconds = how.timeout_s, .drop_memory = how.drop_memory};
    operation_start(s, &plan, input, done, data);
}

static void unpark(operation *op)
{
    sandbox *s = op->sandbox;
    if (!s->is_parked || !quota_check_unparking(s, &op->failure))
        return;
    s->is_parked = false;
    save(op);
}

void lifecycle_pause(sandbox *s, sandbox_done done, void *data)
{
    static const operation_plan plan = {
        .steps = {unpark, require_running, supervision_freeze, supervision_note_sleep}};
    operation_start(s, &plan, (operation_input){0}, done, data);
}

void lifecycle_shut_down(sandbox *s, sandbox_done done, void *data)
{
    static const operation_plan plan = {.steps = {require_running, supervision_stop,
                                                  supervision_clear, forget_variables,
                                                  supervision_note_sleep, stay_store}};
    operation_start(s, &plan, (operation_input){.drop_memory = true}, done, data);
}

void lifecycle_halt(sandbox *s, sandbox_done done, void *data)
{
    static const operation_plan plan = {
        .steps = {supervision_stop, supervision_clear, supervision_note_sleep}};
    operation_start(s, &plan, (operation_input){0}, done, data);
}

static void delete_record(operation *op)
{
    const sandbox *s = op->sandbox;
    store_write(s->registry->store, SANDBOX_RECORD_KIND, s->id, NULL, STORE_SYNCED,
                operation_settle, operation_await(op));
}

static void stop_and_delete_record(operation *op)
{
    supervision_stop(op);
    delete_record(op);
}

static bool delete_files_on_worker(void *data, error *err)
{
    const operation *op = data;
    return isolation_destroy(sandbox_isolation(op->sandbox), op->sandbox->dir, err);
}

static void delete_files(operation *op)
{
    operation_work(op, delete_files_on_worker);
}

/* On a full disk the record can go only once the files have. */
static void finish_deleting(operation *op)
{
    capacity_release_slot(op->sandbox);
    if (op->failure.code != ERR_NO_SPACE)
        return;
    op->failure = (error){0};
    delete_record(op);
}

void lifecycle_kill(sandbox *s, sandbox_done done, void *data)
{
    static const operation_plan plan = {
        .finally = {stop_and_delete_record, supervision_clear, delete_files, finish_deleting}};
    static const operation_plan refused = {.steps = {require_running}};
    if (sandbox_has_moved(s)) {
        operation_start(s, &refused, (operation_input){0}, done, data);
        return;
    }
    bool was_killed = s->state == SANDBOX_KILLED;
    stay_note_departure(s);
    sandbox_set_state(sandbox_ref(s), SANDBOX_KILLED);
    registry_remove(s);
    /* Cuts short what is under way, which may be a long checkpoint. */
    if (s->watch && !was_killed && !STAILQ_EMPTY(&s->operations))
        sandbox_tell(s, OP_STOP);
    operation_start(s, was_killed ? &refused : &plan, (operation_input){0}, done, data);
    sandbox_unref(s);
}

static void set_timeout(operation *op)
{
    sandbox_set_timeout(op->sandbox, op->input.seconds);
}

void lifecycle_set_timeout(sandbox *s, int64_t timeout_s, sandbox_done done, void *data)
{
    static const operation_plan plan = {.steps = {require_running, set_timeout, save}};
    operation_start(s, &plan, (operation_input){.seconds = timeout_s}, done, data);
}

static void end_timeout(operation *op)
{
    op->sandbox->deadline_ms = clock_epoch_ms();
    expiry_schedule(op->sandbox);
}

void lifecycle_expire_now(sandbox *s, sandbox_done done, void *data)
{
    static const operation_plan plan = {.steps = {require_running, end_timeout, save}};
    operation_start(s, &plan, (operation_input){0}, done, data);
}

static void set_retention(operation *op)
{
    op->sandbox->settings.retention_s = op->input.seconds;
    expiry_schedule(op->sandbox);
}

void lifecycle_set_retention(sandbox *s, int64_t retention_s, sandbox_done done, void *data)
{
    static const operation_plan plan = {.steps = {set_retention, save}, .needs_no_files = true};
    operation_start(s, &plan, (operation_input){.seconds = retention_s}, done, data);
}

static bool apply_network_on_worker(void *data, error *err)
{
    const operation *op = data;
    const sandbox *s = op->sandbox;
    return isolation_set_network(sandbox_isolation(s), s->dir,
                                 json_object_get(op->result, "policy"), err);
}

/* The worker gets a policy that shares nothing with the loop's objects. */
static void apply_network(operation *op)
{
    const sandbox *s = op->sandbox;
    if (!s->watch)
        return;
    AUTO_JSON json_t *policy =
        egress_policy(s, op->input.network ?: s->settings.network, &op->failure);
    if (!policy)
        return;
    json_object_set_new(op->result, "policy", json_deep_copy(policy));
    operation_work(op, apply_network_on_worker);
}

static void forget_policy(operation *op)
{
    json_object_del(op->result, "policy");
}

/* A sandbox that has been killed meanwhile needs none. */
static void excuse_the_killed(operation *op)
{
    if (op->sandbox->state == SANDBOX_KILLED)
        op->failure = (error){0};
}

void lifecycle_reapply_network(sandbox *s, sandbox_done done, void *data)
{
    static const operation_plan plan = {.steps = {apply_network, supervision_trust_for_team},
                                        .finally = {forget_policy, excuse_the_killed},
                                        .needs_no_files = true};
    operation_start(s, &plan, (operation_input){0}, done, data);
}

static bool check_program_on_worker(void *data, error *err)
{
    const sandbox *s = ((const operation *)data)->sandbox;
    AUTO_JSON json_t *report = isolation_network_report(sandbox_isolation(s), s->dir, NULL);
    return report || error_set(err, ERR_CONFLICT,
                               "an earlier version started sandbox %s, which knows neither rules "
                               "nor proxies: hibernate it first",
                               s->id);
}

/* Its network program would ignore them, and go out directly. */
static void refuse_if_outdated(operation *op)
{
    if (op->sandbox->watch && json_object_get(op->input.network, "sealed"))
        operation_work(op, check_program_on_worker);
}

static void keep_network(operation *op)
{
    json_t **network = &op->sandbox->settings.network;
    json_t *is_public = json_object_get(*network, "public");
    if (is_public)
        json_object_set(op->input.network, "public", is_public);
    json_decref(*network);
    *network = TAKE(op->input.network);
}

/* The sandbox's code can make the last step fail, and must not keep a policy out that way. */
void lifecycle_set_network(sandbox *s, json_t *network, sandbox_done done, void *data)
{
    static const operation_plan plan = {
        .steps = {refuse_if_outdated, apply_network, keep_network, save, supervision_trust},
        .finally = {forget_policy},
        .needs_no_files = true};
    operation_start(s, &plan, (operation_input){.network = json_copy(network)}, done, data);
}

void lifecycle_read_network_report(sandbox *s, sandbox_done done, void *data)
{
    meter_read(s, done, data);
}
