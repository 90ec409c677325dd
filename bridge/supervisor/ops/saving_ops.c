/* The calls that save every context first: checkpoint, pause and hibernate. No cell starts while
 * one is under way, so its report is still true when it is acted on. */
#include "base/log.h"
#include "protocol/supervisor.h"
#include "supervisor/shutdown.h"

enum {
    /* A pause loses nothing without its checkpoint, so it waits less than a save may take. */
    PAUSE_WAIT_MS = 20 * 1000,
    INTERRUPT_WAIT_MS = 5 * 1000,
};

/* A frozen kernel can save nothing, so what is on disk has to do. */
static bool saves_are_over(const call *c)
{
    return guest_is_paused(call_guest(c)) || !roster_save(call_roster(c));
}

static bool saves_are_good(const call *c, error *err)
{
    return roster_check_saves(call_roster(c), err) && roster_sync(call_roster(c), err);
}

/* Ends the call with `result`, or with the error if that is NULL, and lets cells start again. */
static bool conclude(call *c, json_t *result, const error *err)
{
    roster *r = call_roster(c);
    if (result)
        call_reply(c, result);
    else
        call_fail(c, err);
    roster_release(r);
    return true;
}

/* A server that was killed has not recorded the change, and the next would not expect it. */
static bool is_still_wanted(const call *c, error *err)
{
    return call_is_connected(c) || error_set(err, ERR_UNAVAILABLE, "the caller has left");
}

static bool finish_checkpoint(void *data, bool is_overdue)
{
    (void)is_overdue;
    call *c = data;
    error err;
    return saves_are_over(c) &&
           conclude(c, saves_are_good(c, &err) ? roster_report(call_roster(c)) : NULL, &err);
}

static void checkpoint(call *c)
{
    roster_hold(call_roster(c), true);
    roster_wait(call_roster(c), 0, finish_checkpoint, c);
}
SUPERVISOR_OP(OP_CHECKPOINT, checkpoint);

static bool pause_if(call *c, bool is_ready, const error *err)
{
    if (is_ready)
        roster_set_paused(call_roster(c), true);
    return conclude(c, is_ready ? roster_report(call_roster(c)) : NULL, err);
}

static bool finish_pause(void *data, bool is_overdue)
{
    call *c = data;
    roster *r = call_roster(c);
    if (!saves_are_over(c) && !is_overdue)
        return false;
    error err;
    if (!roster_sync(r, &err))
        log_warning("contexts_not_written", "cause", err.message);
    return pause_if(c, is_still_wanted(c, &err), &err);
}

static bool finish_pause_for_copying(void *data, bool is_overdue)
{
    (void)is_overdue;
    call *c = data;
    roster *r = call_roster(c);
    if (!saves_are_over(c))
        return false;
    error err;
    roster_store_for_copying(r);
    return pause_if(c, saves_are_good(c, &err) && is_still_wanted(c, &err), &err);
}

static void pause_sandbox(call *c)
{
    roster *r = call_roster(c);
    bool is_for_copying = json_is_true(json_object_get(call_request(c), "for_copying"));
    roster_hold(r, is_for_copying);
    if (!is_for_copying)
        roster_wait(r, PAUSE_WAIT_MS, finish_pause, c);
    else if (guest_is_paused(call_guest(c)) && roster_has_saves_due(r))
        conclude(c, json_pack("{sb}", "needs_thaw", true), NULL);
    else
        roster_wait(r, 0, finish_pause_for_copying, c);
}
SUPERVISOR_OP(OP_PAUSE, pause_sandbox);

static bool finish_hibernation(void *data, bool is_overdue)
{
    (void)is_overdue;
    call *c = data;
    roster *r = call_roster(c);
    if (!saves_are_over(c))
        return false;
    error err;
    if (!is_still_wanted(c, &err) || !roster_check_saves(r, &err))
        return conclude(c, NULL, &err);
    const json_t *request = call_request(c);
    roster_store_for_hibernation(r, json_get_string(request, "cause"),
                                 json_is_true(json_object_get(request, "ends_more")));
    if (!roster_sync(r, &err))
        return conclude(c, NULL, &err);
    shutdown_now(r,
                 "The sandbox was hibernated before this cell ended. The context goes back to its "
                 "checkpoint.",
                 c, roster_report(r));
}

static bool await_interrupted_cells(void *data, bool is_overdue)
{
    call *c = data;
    if (roster_has_running_cells(call_roster(c)) && !is_overdue)
        return false;
    roster_wait(call_roster(c), 0, finish_hibernation, c);
    return true;
}

static void hibernate(call *c)
{
    roster *r = call_roster(c);
    roster_hold(r, true);
    roster_interrupt_for_hibernation(r);
    roster_wait(r, INTERRUPT_WAIT_MS, await_interrupted_cells, c);
}
SUPERVISOR_OP(OP_HIBERNATE, hibernate);
