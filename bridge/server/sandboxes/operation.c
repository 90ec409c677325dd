#include "server/sandboxes/operation.h"

#include "base/alloc.h"
#include "base/worker.h"
#include "server/sandboxes/cluster/stay.h"
#include "server/sandboxes/record.h"

/* A start costs more than its turn: its kernel comes up afterwards, and one day it is torn down. So
 * starts that follow each other with no rest would take all processors from other teams. */
enum { REST_PER_START = 4 };

static operation_step take_step(operation *op)
{
    const sandbox *s = op->sandbox;
    if (s->stay && !TAKE_VALUE(op->has_begun, true) && op->plan->steps[0] &&
        stay_check_here(s, &op->failure) && !op->plan->needs_no_files && s->state != SANDBOX_KILLED)
        return stay_fetch;
    if (op->next_final_step == 0 && op->plan->steps[0] && s->state == SANDBOX_KILLED &&
        !op->satisfied)
        error_format(&op->failure, ERR_NOT_FOUND, "sandbox %s was not found: it was killed", s->id);
    if (op->next_final_step == 0 && !operation_failed(op) && !op->satisfied &&
        op->plan->steps[op->next_step])
        return op->plan->steps[op->next_step++];
    return op->plan->finally[op->next_final_step++];
}

static void finish(operation *op)
{
    sandbox *s = op->sandbox;
    STAILQ_REMOVE_HEAD(&s->operations, link);
    s->registry->counts.operations--;
    bool makes_room = op->turn.is_held && team_has_company(s->owner->team);
    turn_give_up_and_rest(&op->turn, makes_room ? REST_PER_START : 0);
    stay_note_operation_end(op);
    bool failed = operation_failed(op);
    if (op->done)
        op->done(op->data, failed ? NULL : op->result, failed ? &op->failure : NULL);
    json_decref(op->input.network);
    json_decref(op->result);
    free(op);
    sandbox_unref(s);
}

/* A loop, and never nested, so that any number of operations can end at once. */
static void run(sandbox *s)
{
    if (s->running_operations)
        return;
    sandbox_ref(s)->running_operations = true;
    for (operation *op; (op = STAILQ_FIRST(&s->operations)) && op->awaited == 0;) {
        operation_step step = take_step(op);
        if (step)
            step(op);
        else
            finish(op);
    }
    s->running_operations = false;
    sandbox_unref(s);
}

void operation_start(sandbox *s, const operation_plan *plan, operation_input input,
                     sandbox_done done, void *data)
{
    operation *op = xalloc(sizeof *op);
    op->sandbox = sandbox_ref(s);
    op->input = input;
    op->result = json_object();
    op->plan = plan;
    op->done = done;
    op->data = data;
    STAILQ_INSERT_TAIL(&s->operations, op, link);
    s->registry->counts.operations++;
    run(s);
}

operation *operation_await(operation *op)
{
    op->awaited++;
    return op;
}

void operation_settle(void *data, const error *err)
{
    operation *op = data;
    if (err && !operation_failed(op))
        op->failure = *err;
    op->awaited--;
    run(op->sandbox);
}

/* Adds the call's result to the operation's. */
static void settle_call(void *data, json_t *result, const error *err)
{
    operation *op = data;
    if (result)
        json_object_update(op->result, result);
    operation_settle(op, err);
}

void operation_call(operation *op, json_t *request, uint64_t timeout_ms)
{
    sandbox_call(op->sandbox, SANDBOX_SUPERVISOR, request, timeout_ms, settle_call,
                 operation_await(op));
    json_decref(request);
}

void operation_work(operation *op, bool (*work)(void *data, error *err))
{
    worker_run(op->sandbox->registry->loop, work, operation_settle, operation_await(op));
}

void operation_save(operation *op, store_durability durability)
{
    const sandbox *s = op->sandbox;
    if (s->state == SANDBOX_KILLED)
        return;
    AUTO_JSON json_t *record = record_from_sandbox(s);
    store_write(s->registry->store, SANDBOX_RECORD_KIND, s->id, record, durability,
                operation_settle, operation_await(op));
}
