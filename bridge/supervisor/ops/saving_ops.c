/* The calls that save every context first: checkpoint, pause and hibernate. No cell starts while
 * one is under way, so its report is still true when it is acted on. */
#include "base/log.h"
#include "protocol/supervisor.h"
#include "supervisor/shutdown.h"

enum {
    /* A pause loses nothing without its checkpoint, so it waits less than a save may take. */
    PAUSE_WAIT_MS = 20 * 1000,
    BRIEF_WAIT_MS = 2 * 1000,
    INTERRUPT_WAIT_MS = 5 * 1000,
};

/* A frozen kernel can save nothing, so what is on disk has to do. */
static bool saves_are_over(const call *c)
{
    return guest_is_paused(call_guest(c)) || !context_list_save(call_contexts(c));
}

static bool saves_are_good(const call *c, error *err)
{
    return context_list_check_saves(call_contexts(c), err) &&
           context_list_sync(call_contexts(c), err);
}

/* Ends the call with `result`, or with the error if that is NULL, and lets cells start again. */
static bool conclude(call *c, json_t *result, const error *err)
{
    context_list *contexts = call_contexts(c);
    if (result)
        call_reply(c, result);
    else
        call_fail(c, err);
    context_list_release(contexts);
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
           conclude(c, saves_are_good(c, &err) ? context_list_report(call_contexts(c)) : NULL,
                    &err);
}

static void checkpoint(call *c)
{
    context_list_hold(call_contexts(c), true);
    context_list_wait(call_contexts(c), 0, finish_checkpoint, c);
}
SUPERVISOR_OP(OP_CHECKPOINT, checkpoint);

static bool pause_if(call *c, bool is_ready, const error *err)
{
    if (is_ready)
        context_list_set_paused(call_contexts(c), true);
    return conclude(c, is_ready ? context_list_report(call_contexts(c)) : NULL, err);
}

static bool finish_pause(void *data, bool is_overdue)
{
    call *c = data;
    context_list *contexts = call_contexts(c);
    if (!saves_are_over(c) && !is_overdue)
        return false;
    error err;
    if (!context_list_sync(contexts, &err))
        log_warning("contexts_not_written", "cause", err.message);
    return pause_if(c, is_still_wanted(c, &err), &err);
}

static bool finish_pause_for_copying(void *data, bool is_overdue)
{
    (void)is_overdue;
    call *c = data;
    context_list *contexts = call_contexts(c);
    if (!saves_are_over(c))
        return false;
    error err;
    context_list_store_for_copying(contexts);
    return pause_if(c, saves_are_good(c, &err) && is_still_wanted(c, &err), &err);
}

static void pause_sandbox(call *c)
{
    context_list *contexts = call_contexts(c);
    bool is_for_copying = json_is_true(json_object_get(call_request(c), "for_copying"));
    bool is_brief = json_is_true(json_object_get(call_request(c), "briefly"));
    context_list_hold(contexts, is_for_copying);
    if (!is_for_copying)
        context_list_wait(contexts, is_brief ? BRIEF_WAIT_MS : PAUSE_WAIT_MS, finish_pause, c);
    else if (guest_is_paused(call_guest(c)) && context_list_has_saves_due(contexts))
        conclude(c, json_pack("{sb}", "needs_thaw", true), NULL);
    else
        context_list_wait(contexts, 0, finish_pause_for_copying, c);
}
SUPERVISOR_OP(OP_PAUSE, pause_sandbox);

static bool finish_hibernation(void *data, bool is_overdue)
{
    (void)is_overdue;
    call *c = data;
    context_list *contexts = call_contexts(c);
    if (!saves_are_over(c))
        return false;
    error err;
    if (!is_still_wanted(c, &err) || !context_list_check_saves(contexts, &err))
        return conclude(c, NULL, &err);
    const json_t *request = call_request(c);
    context_list_store_for_hibernation(contexts, json_get_string(request, "cause"),
                                       json_is_true(json_object_get(request, "ends_more")));
    if (!context_list_sync(contexts, &err))
        return conclude(c, NULL, &err);
    shutdown_now(contexts,
                 "The sandbox was hibernated before this cell ended. The context goes back to its "
                 "checkpoint.",
                 c, context_list_report(contexts));
}

static bool await_interrupted_cells(void *data, bool is_overdue)
{
    call *c = data;
    if (context_list_has_running_cells(call_contexts(c)) && !is_overdue)
        return false;
    context_list_wait(call_contexts(c), 0, finish_hibernation, c);
    return true;
}

static void hibernate(call *c)
{
    context_list *contexts = call_contexts(c);
    context_list_hold(contexts, true);
    context_list_interrupt_for_hibernation(contexts);
    context_list_wait(contexts, INTERRUPT_WAIT_MS, await_interrupted_cells, c);
}
SUPERVISOR_OP(OP_HIBERNATE, hibernate);
