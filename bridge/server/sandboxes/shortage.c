#include "server/sandboxes/shortage.h"

#include "base/clock.h"
#include "base/log.h"
#include "server/sandboxes/capacity.h"
#include "server/sandboxes/cluster/stay.h"
#include "server/sandboxes/hibernation.h"
#include "server/sandboxes/quota.h"

#include <sys/param.h>

enum {
    INTERVAL_MS = 250,
    /* Each verifies a checkpoint in a process of its own, which takes a core and memory. */
    MAX_AT_ONCE = 4,
    /* While the host is short. Newcomers would else take the reserve that hibernating needs. */
    OUT_FOR_EACH_IN = 2,
    RETRY_MS = 60 * 1000,
    LONGEST_START_TURN_MS = 250,
};

static bool can_make_way(const sandbox *s, int64_t now_ms)
{
    return s->is_parked && s->watch && s->hibernation_retry_ms <= now_ms;
}

static sandbox *longest_parked(const registry *r)
{
    int64_t now_ms = clock_monotonic_ms();
    sandbox *found = NULL;
    for (sandbox *s = NULL; (s = registry_next(r, s));) {
        if (can_make_way(s, now_ms) && STAILQ_EMPTY(&s->operations) &&
            (!found || s->state_since_ms <= found->state_since_ms))
            found = s;
    }
    return found;
}

/* One with an operation under way, as all have when a server starts, is worth waiting for. */
static bool can_free_more(const registry *r)
{
    int64_t now_ms = clock_monotonic_ms();
    sandbox *s = registry_next(r, NULL);
    while (s && !can_make_way(s, now_ms))
        s = registry_next(r, s);
    return s || r->making_way > 0;
}

static void review_soon(registry *r);

static void on_hibernated(void *data, json_t *result, const error *err)
{
    (void)result;
    sandbox *s = data;
    registry *r = s->registry;
    r->making_way--;
    if (!err) {
        r->made_way++;
        r->counts.hibernated_for_shortage++;
    } else if (s->state != SANDBOX_KILLED) {
        log_error("parked_not_hibernated", "sandbox", s->id, "cause", err->message);
        s->hibernation_retry_ms = clock_monotonic_ms() + RETRY_MS;
    }
    review_soon(r);
}

static void make_way(registry *r)
{
    uint32_t wanted;
    const char *resource = capacity_shortage(r, r->waiting_count, &wanted);
    for (sandbox *s; r->making_way < MIN(wanted, MAX_AT_ONCE) && (s = longest_parked(r));) {
        log_info("host_short", "of", resource, "sandbox", s->id);
        r->making_way++;
        hibernation_for_shortage(s, resource, on_hibernated, s);
    }
}

static void serve_waiting(registry *r)
{
    for (operation *op; (op = STAILQ_FIRST(&r->waiting));) {
        error full;
        bool is_short;
        bool has_room = capacity_check_room(r, &is_short, &full);
        bool should_wait = !has_room || (is_short && r->made_way < OUT_FOR_EACH_IN);
        if (should_wait && can_free_more(r) && op->sandbox->state != SANDBOX_KILLED)
            return;
        r->made_way = 0;
        STAILQ_REMOVE_HEAD(&r->waiting, waiting_link);
        r->waiting_count--;
        if (has_room)
            capacity_occupy(op->sandbox);
        else
            r->counts.refused_as_full++;
        operation_settle(op, has_room ? NULL : &full);
    }
}

static void review(uv_timer_t *timer)
{
    registry *r = timer->data;
    serve_waiting(r);
    if (longest_parked(r))
        make_way(r);
}

static void review_soon(registry *r)
{
    uv_timer_start(&r->shortage_timer, review, 0, INTERVAL_MS);
}

void shortage_watch_start(registry *r)
{
    uv_timer_init(r->loop, &r->shortage_timer);
    r->shortage_timer.data = r;
    review_soon(r);
}

bool shortage_admit(sandbox *s, error *err)
{
    registry *r = s->registry;
    error full;
    if (s->holds_place || r->waiting_count > 0)
        return true;
    bool is_short;
    bool has_room = capacity_check_room(r, &is_short, &full);
    if ((!has_room || is_short) && can_free_more(r))
        return true;
    if (has_room) {
        capacity_occupy(s);
        return true;
    }
    r->counts.refused_as_full++;
    *err = full;
    return false;
}

static void await_place(operation *op)
{
    registry *r = op->sandbox->registry;
    if (!shortage_admit(op->sandbox, &op->failure) || op->sandbox->holds_place)
        return;
    operation_await(op);
    STAILQ_INSERT_TAIL(&r->waiting, op, waiting_link);
    r->waiting_count++;
    review_soon(r);
}

static void on_turn(void *op)
{
    await_place(op);
    operation_settle(op, NULL);
}

void shortage_await_place(operation *op)
{
    scope *owner = op->sandbox->owner;
    const registry *r = owner->registry;
    if (stay_delays_admission(op, shortage_await_place) || !quota_claim_running(op, &op->failure))
        return;
    if (team_is_operator(owner->team)) {
        await_place(op);
        return;
    }
    if (!owner->start_turns)
        owner->start_turns = turns_new(r->loop, r->config->host.cpu_count, LONGEST_START_TURN_MS);
    turn_take(owner->start_turns, &op->turn, on_turn, operation_await(op));
}
