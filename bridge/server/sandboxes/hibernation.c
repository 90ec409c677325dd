/* Parking, and hibernating: because a caller asked, or because the host is short. */
#include "server/sandboxes/hibernation.h"

#include "base/log.h"
#include "protocol/supervisor.h"
#include "server/sandboxes/cluster/stay.h"
#include "server/sandboxes/lifecycle.h"
#include "server/sandboxes/losses.h"
#include "server/sandboxes/meter.h"
#include "server/sandboxes/supervision.h"

static void thaw(operation *op)
{
    op->has_thawed = true;
    supervision_thaw(op);
}

/* Nobody reads the reply to a hibernation that nobody asked for, so the next cell hears this. */
static void add_cause(const operation *op, json_t *request)
{
    AUTO_JSON json_t *clauses = losses_besides_variables(op, "ended", "lost");
    AUTO_BUFFER buffer text = {0};
    if (op->input.is_moving)
        buffer_add_text(&text, "The sandbox was moved to another node");
    else
        buffer_printf(&text, "The host ran short of %s, so the parked sandbox was hibernated",
                      op->input.shortage);
    for (size_t i = 0; i < json_array_size(clauses); i++)
        buffer_printf(&text, "%s%s", i == 0 ? ": " : ", and ",
                      json_string_value(json_array_get(clauses, i)));
    buffer_add_text(&text, ".");
    json_object_update_new(request, json_pack("{ss sb}", "cause", buffer_string(&text), "ends_more",
                                              json_array_size(clauses) > 0));
}

static void hibernate(operation *op)
{
    supervision_expect_exit(op);
    if (!op->sandbox->watch)
        return;
    json_t *request = json_pack("{ss}", "op", OP_HIBERNATE);
    if (op->input.shortage || op->input.is_moving)
        add_cause(op, request);
    operation_call(op, request, SUPERVISION_CHECKPOINT_TIMEOUT_MS);
}

static const operation_plan from_checkpoint = {
    .steps = {thaw, LOSSES_SURVEY, losses_close_browser, meter_read_step, hibernate,
              supervision_clear, supervision_note_sleep, losses_report_hibernation, stay_store},
    .finally = {supervision_match_state},
};

static void note_saved(operation *op)
{
    op->sandbox->was_saved = op->sandbox->was_saved || op->has_saved_memory;
    supervision_expect_exit(op);
}

/* The memory is whole on disk before the processes end, and is used whatever the record says. */
#define EXACT_STEPS                                                                                \
    meter_read_step, SUPERVISION_FREEZE_FOR_COPYING, note_saved, supervision_clear,                \
        supervision_note_sleep, losses_report_hibernation

static const operation_plan exact = {.steps = {EXACT_STEPS, stay_store},
                                     .finally = {supervision_match_state}};

static const operation_plan *plan_for(const sandbox *s)
{
    return sandbox_saves_memory(s) ? &exact : &from_checkpoint;
}

static void skip_if_asleep(operation *op)
{
    op->satisfied = op->sandbox->state != SANDBOX_RUNNING;
}

/* Without room for its memory it is still put to sleep, and tried again if the host runs short. */
static void pause_if_unsaved(operation *op)
{
    if (!operation_failed(op) || op->sandbox->state != SANDBOX_RUNNING)
        return;
    log_warning("parked_not_hibernated", "sandbox", op->sandbox->id, "cause", op->failure.message);
    op->failure = (error){0};
    supervision_freeze(op);
}

static void note_parked(operation *op)
{
    sandbox *s = op->sandbox;
    if (operation_failed(op) || s->state != SANDBOX_RUNNING)
        return;
    sandbox_set_state(s, s->watch ? SANDBOX_PAUSED : SANDBOX_HIBERNATED);
    s->is_parked = s->state == SANDBOX_PAUSED;
    operation_save(op, STORE_SYNCED);
}

void lifecycle_park(sandbox *s, sandbox_done done, void *data)
{
    static const operation_plan pause = {
        .steps = {skip_if_asleep, supervision_freeze, note_parked}};
    static const operation_plan save = {.steps = {skip_if_asleep, EXACT_STEPS},
                                        .finally = {pause_if_unsaved, note_parked}};
    operation_start(s, sandbox_saves_memory(s) ? &save : &pause, (operation_input){0}, done, data);
}

void lifecycle_hibernate(sandbox *s, sandbox_done done, void *data)
{
    operation_start(s, plan_for(s), (operation_input){0}, done, data);
}

void hibernation_for_shortage(sandbox *s, const char *resource, sandbox_done done, void *data)
{
    operation_start(s, plan_for(s), (operation_input){.shortage = resource}, done, data);
}

static void skip_unless_held(operation *op)
{
    op->satisfied = !op->sandbox->watch;
}

void hibernation_for_move(sandbox *s, sandbox_done done, void *data)
{
    static const operation_plan rebuilt = {.steps = {skip_unless_held, thaw, LOSSES_SURVEY,
                                                     meter_read_step, hibernate, supervision_clear},
                                           .needs_no_files = true};
    static const operation_plan whole = {.steps = {skip_unless_held, meter_read_step,
                                                   SUPERVISION_FREEZE_FOR_COPYING, note_saved,
                                                   supervision_clear},
                                         .needs_no_files = true};
    operation_start(s, sandbox_saves_memory(s) ? &whole : &rebuilt,
                    (operation_input){.is_moving = true}, done, data);
}
