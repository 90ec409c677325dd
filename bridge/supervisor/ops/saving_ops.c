/* The calls that save every context first: checkpoint, pause and hibernate. No cell starts while
 * one is under way, so its report is still true when it is acted on. */
#include "base/alloc.h"
#include "base/log.h"
#include "supervisor/protocol.h"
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
    roster_hold(call_roster(c));
    roster_wait(call_roster(c), 0, finish_checkpoint, c);
}
SUPERVISOR_OP(OP_CHECKPOINT, checkpoint);

static bool finish_pause(void *data, bool is_overdue)
{
    call *c = data;
    roster *r = call_roster(c);
    if (!saves_are_over(c) && !is_overdue)
        return false;
    error err;
    if (!roster_sync(r, &err))
        log_warning("contexts_not_written", "cause", err.message);
    bool is_paused = is_still_wanted(c, &err) && roster_set_paused(r, true, &err);
    return conclude(c, is_paused ? roster_report(r) : NULL, &err);
}

static void pause_sandbox(call *c)
{
    roster_hold(call_roster(c));
    roster_wait(call_roster(c), PAUSE_WAIT_MS, finish_pause, c);
}
SUPERVISOR_OP(OP_PAUSE, pause_sandbox);

typedef struct {
    call *call;
    bool must_be_lossless;
    bool was_paused;
} hibernation;

static bool is_lossless(const roster *r)
{
    AUTO_JSON json_t *report = roster_report(r);
    return json_is_true(json_object_get(report, "complete")) && !roster_has_open_cells(r);
}

static json_t *hibernation_report(const roster *r, bool hibernated)
{
    json_t *report = roster_report(r);
    json_object_set_new(report, "hibernated", json_boolean(hibernated));
    return report;
}

static bool call_off(hibernation *h, json_t *result, const error *err)
{
    error why;
    if (h->was_paused && !roster_set_paused(call_roster(h->call), true, &why))
        log_error("not_paused_again", "cause", why.message);
    conclude(h->call, result, err);
    free(h);
    return true;
}

static bool finish_hibernation(void *data, bool is_overdue)
{
    (void)is_overdue;
    hibernation *h = data;
    roster *r = call_roster(h->call);
    if (!saves_are_over(h->call))
        return false;
    error err;
    if (h->must_be_lossless && !is_lossless(r))
        return call_off(h, hibernation_report(r, false), NULL);
    if (!is_still_wanted(h->call, &err) || !roster_check_saves(r, &err))
        return call_off(h, NULL, &err);
    roster_store_for_hibernation(r);
    if (!roster_sync(r, &err))
        return call_off(h, NULL, &err);
    shutdown_now(r,
                 "The sandbox was hibernated before this cell ended. The context goes back to its "
                 "checkpoint.",
                 h->call, hibernation_report(r, true));
}

static bool await_interrupted_cells(void *data, bool is_overdue)
{
    hibernation *h = data;
    if (roster_has_running_cells(call_roster(h->call)) && !is_overdue)
        return false;
    roster_wait(call_roster(h->call), 0, finish_hibernation, h);
    return true;
}

static void hibernate(call *c)
{
    roster *r = call_roster(c);
    hibernation *h = xalloc(sizeof *h);
    *h = (hibernation){.call = c,
                       .must_be_lossless =
                           json_is_true(json_object_get(call_request(c), "only_if_lossless")),
                       .was_paused = guest_is_paused(call_guest(c))};
    error err;
    roster_hold(r);
    if (h->must_be_lossless || is_lossless(r)) {
        roster_wait(r, 0, finish_hibernation, h);
    } else if (roster_set_paused(r, false, &err)) {
        roster_interrupt_for_hibernation(r);
        roster_wait(r, INTERRUPT_WAIT_MS, await_interrupted_cells, h);
    } else {
        call_off(h, NULL, &err);
    }
}
SUPERVISOR_OP(OP_HIBERNATE, hibernate);
